// Picks the answer out of all that `why` has found.
import { type Finding, findingsIn, ok, type Section } from "../finding.ts";

/** Of several problems, the first in this list is named: what stops everything, then an event's steps from last to first. */
const CAUSES = [
  ...["disk", "server", "host", "member", "suspended", "connection", "token", "account", "paused"],
  ...["attempts", "discarded", "asked", "filter", "scope", "verified", "lease", "stopped", "subscribed"],
  ...["tool", "offered", "sweep", "hook"],
];
/** The hints that keep a verdict from being green, the weightiest first. */
const NOTABLE = ["loop", "held", "discarded", "row", "scope", "withheld", "filter", "lease", "stopped"];

export interface Diagnosis {
  /** Null for workspace keys. */
  subject: string | null;
  sections: Section[];
  /** The cause, if there is one. */
  broken: Finding | null;
  /** That they have no webhook, which is a fault only if their client does not poll or stream. */
  suspect: Finding | null;
  /** The answer in one line. */
  verdict: Finding;
}

/** The verdict names the first cause in `sections`, or else is `otherwise`. An item's `trace` follows them. */
export function diagnosisOf(
  subject: string | null,
  sections: Section[],
  otherwise: Finding,
  trace: Section[] = [],
): Diagnosis {
  const [problems, hints] = [findingsIn(sections, "problem"), findingsIn(sections, "hint")];
  const cause = firstOf(CAUSES, problems) ?? problems[0];
  const verdict = cause ? { ...cause, text: `Cause: ${cause.step}. ${cause.text}` } : otherwise;
  const drift = firstOf(["config"], hints);
  return {
    subject,
    sections: [...sections, ...trace].filter(({ findings }) => findings.length > 0),
    broken: cause ?? findingsIn(trace, "problem")[0] ?? null,
    suspect: firstOf(["subscribed"], hints) ?? null,
    verdict: drift ? withDrift(verdict, drift) : verdict,
  };
}

/** The summary's verdict where no record shows a cause. */
export function withoutCause(sections: Section[], isWatching: boolean): Finding {
  const notable = firstOf(isWatching ? NOTABLE : [...NOTABLE, "subscribed"], findingsIn(sections, "hint"));
  if (!notable) return ok("all", "Nothing is broken.");
  return { ...notable, text: `No cause is certain. See ${notable.step}: ${notable.text}` };
}

function firstOf(steps: string[], findings: Finding[]): Finding | undefined {
  return steps.flatMap((step) => findings.filter((one) => one.step === step))[0];
}

/** `why` has read a config that the server does not run, so its verdict may follow the wrong rules. */
function withDrift({ step, status, text, remedy }: Finding, drift: Finding): Finding {
  const doubted = status === "ok" ? "hint" : status;
  return { step, status: doubted, text: `${text} ${drift.text}`, remedy: remedy ?? drift.remedy };
}
