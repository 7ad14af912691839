import { type ConfigProblem, InvalidConfig } from "../runtime/explain.ts";
import type { KeyPath } from "../runtime/outline.ts";

/** Notes a mistake at a key, or a path of keys, of the part of a source that is being checked. */
export type Report = (at: string | KeyPath, message: string) => void;

/** Runs a check of a source, and throws a UsageError that lists all that it has reported. */
export function refuseMistakes(check: (report: Report) => void): void {
  const problems: ConfigProblem[] = [];
  check((at, message) => problems.push({ path: ["source", at].flat(), message }));
  if (problems.length > 0) throw new InvalidConfig(problems);
}

/** The report for the part that is under these keys. */
export function under(report: Report, ...keys: KeyPath): Report {
  return (at, message) => report([...keys, at].flat(), message);
}
