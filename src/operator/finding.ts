import { recordedNeeds } from "../feed/access/check.ts";
import type { LoggedEvent } from "../feed/event.ts";
import { HostUnavailable } from "../feed/refusal.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import type { EventKind } from "../source/catalog.ts";

/** One thing that `check`, `why` or the overview looked at. A hint is worth a look, and is no fault. */
export interface Finding {
  step: string;
  status: "ok" | "hint" | "problem";
  text: string;
  remedy?: string;
}

export interface Section {
  title: string;
  findings: Finding[];
}

export const ok = (step: string, text: string): Finding => ({ step, status: "ok", text });

export function hint(step: string, text: string, remedy?: string): Finding {
  return { step, status: "hint", text, remedy };
}

export function problem(step: string, text: string, remedy: string): Finding {
  return { step, status: "problem", text, remedy };
}

export function findingsIn(sections: Section[], status?: Finding["status"]): Finding[] {
  return sections.flatMap(({ findings }) => findings).filter((one) => one.status === (status ?? one.status));
}

/** The same finding, but no longer as a problem: it is still shown, and cannot be named as the cause. */
export function softened(finding: Finding): Finding {
  return finding.status === "problem" ? { ...finding, status: "hint" } : finding;
}

/** An error's message. For a host that failed it is the host's own, which clients are never shown. */
export function reasonOf(error: unknown): string {
  return error instanceof HostUnavailable ? reasonOf(error.cause) : messageOf(error);
}

/** What a person must hold to get an event, as in "team 7". */
export function needsInWords(kind: EventKind, event: Pick<LoggedEvent, "scope" | "addressee">): string[] {
  return recordedNeeds(kind, event).map(([scope, id]) => `${scope} ${id ?? "NULL (held by nobody)"}`);
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function clipped(text: string, length = 200): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

const UNITS = Object.entries({ day: DAY, hour: HOUR, minute: MINUTE, second: SECOND });

/** "3 hours ago" or "in 40 seconds". */
export function when(at: number, now: number): string {
  const [unit, ms] = UNITS.find(([, size]) => Math.abs(at - now) >= size) ?? [];
  if (!unit || !ms) return "just now";
  const span = counted(Math.round(Math.abs(at - now) / ms), unit);
  return at > now ? `in ${span}` : `${span} ago`;
}
