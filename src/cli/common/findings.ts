import type { Finding, Section } from "../../operator/finding.ts";
import { inert, paint, print } from "./output.ts";

export const COLOURS = { ok: "green", hint: "yellow", problem: "red" } as const;
const STATUS_WIDTH = "problem".length;

/** A section of what `check` or `why` found. */
export function printSection({ title, findings }: Section): void {
  print(paint("bold", inert(title)));
  for (const finding of findings) printFinding(finding);
  print();
}

function printFinding({ step, status, text, remedy }: Finding): void {
  print(`  ${paint(COLOURS[status], status.padEnd(STATUS_WIDTH))}  ${inert(`${step}: ${text}`)}`);
  if (remedy) print(`  ${"".padEnd(STATUS_WIDTH)}  ${paint("dim", `→ ${inert(remedy)}`)}`);
}
