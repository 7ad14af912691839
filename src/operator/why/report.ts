import type { Connection } from "../../auth/connections.ts";
import { type Finding, problemsIn, type Section } from "../finding.ts";
import type { Evidence } from "./evidence.ts";
import type { WatchRecord } from "./watches.ts";

/** Whom a question is about, and what they have. */
export interface Asked {
  evidence: Evidence;
  /** The connections that could be receiving something. */
  usable: Connection[];
  watches: WatchRecord[];
}

/** An answer that lacks only its first section. That says whether the host answered, so it is made last. */
export type Report = (context: Section) => { sections: Section[]; verdict: Finding };

export function findingsIn(sections: Section[]): Finding[] {
  return sections.flatMap(({ findings }) => findings);
}

/** The first problem, worded as a verdict. */
export function causeIn(sections: Section[]): Finding | undefined {
  const [first] = problemsIn(sections);
  return first && { ...first, text: `Cause: ${first.step}. ${first.text}` };
}

/** A section whose problems are shown, but cannot be the cause, save those at the `kept` steps. */
export function softened({ title, findings }: Section, kept: string[] = []): Section {
  const soften = (finding: Finding): Finding =>
    finding.status === "problem" && !kept.includes(finding.step) ? { ...finding, status: "hint" } : finding;
  return { title, findings: findings.map(soften) };
}
