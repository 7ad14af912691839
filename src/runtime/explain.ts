import { closest, distance } from "fastest-levenshtein";
import type { z } from "zod";
import { UsageError } from "./errors.ts";
import {
  allowsType,
  childOf,
  choicesOf,
  type KeyPath,
  knownKeys,
  type Outline,
  outlineOf,
  outlineUnder,
} from "./outline.ts";

/** One mistake. Its message never quotes a value, since any value may be a secret. */
export interface ConfigProblem {
  path: KeyPath;
  message: string;
}

/** Says where a key is written, as "config.json:12". */
export type Locate = (path: KeyPath) => string;

type Issue = z.core.$ZodIssue;

const MOST_PROBLEMS_SHOWN = 20;

const TYPE_NAMES: Record<string, string> = {
  string: "text in double quotes",
  integer: "a whole number",
  number: "a number",
  boolean: "true or false",
  null: "null",
  array: "a list in [ ]",
  object: "an object in { }",
};

/** Parses `input`, or throws a UsageError with a line for each mistake. */
export function parseOrExplain<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  locate?: Locate,
): z.output<Schema> {
  const result = schema.safeParse(input, { error: wording });
  if (result.success) return result.data;
  const root = outlineOf(schema);
  const issues = result.error.issues.flatMap(closestBranch).slice(0, MOST_PROBLEMS_SHOWN + 1);
  throw new InvalidConfig(
    issues.flatMap((issue) => explain(issue, root, input)),
    locate,
  );
}

/** A UsageError with a line for each problem. */
export class InvalidConfig extends UsageError {
  constructor(
    readonly problems: ConfigProblem[],
    locate?: Locate,
  ) {
    const lines = problems
      .slice(0, MOST_PROBLEMS_SHOWN)
      .map(({ path, message }) => [locate?.(path), keyName(path), message].filter(Boolean).join(": "));
    if (problems.length > lines.length) lines.push("There are more mistakes after these.");
    super(lines.join("\n"));
  }
}

function keyName(path: KeyPath): string {
  return path.map((key, at) => (typeof key === "number" ? `[${key}]` : at > 0 ? `.${key}` : key)).join("");
}

/** Replaces zod's own words. A message that a schema gives takes precedence. */
function wording(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_key") return "is not allowed as a name here";
  if (issue.code !== "too_small" && issue.code !== "too_big") return undefined;
  const unit = { string: " characters long", array: " items long" }[issue.origin as string] ?? "";
  if (issue.code === "too_big")
    return `must be ${issue.inclusive ? "at most" : "under"} ${issue.maximum}${unit}`;
  if (unit && issue.minimum === 1) return "must not be empty";
  return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}${unit}`;
}

/** A union fails in every branch. The useful failures are those of the branch that was meant. */
function closestBranch(issue: Issue): Issue[] {
  if (issue.code !== "invalid_union") return [issue];
  const [meant] = issue.errors
    .filter((branch) => !branch.some((inner) => inner.path.length === 0 && isWrongKind(inner)))
    .sort((a, b) => a.length - b.length);
  return (
    meant?.flatMap((inner) => closestBranch({ ...inner, path: [...issue.path, ...inner.path] })) ?? [issue]
  );
}

function isWrongKind({ code }: Issue): boolean {
  return code === "invalid_type" || code === "invalid_value" || code === "invalid_union";
}

function explain(issue: Issue, root: Outline, input: unknown): ConfigProblem[] {
  const path = issue.path as KeyPath;
  let [outline, value] = [root, input];
  for (const key of path) [outline, value] = [outlineUnder(outline, value, key), childOf(value, key)];

  if (issue.code === "unrecognized_keys") {
    return issue.keys
      .slice(0, MOST_PROBLEMS_SHOWN + 1)
      .map((key) => ({ path: [...path, key], message: `unknown key. ${suggestKey(key, outline, value)}` }));
  }
  const allowed = allowedValues(outline);
  if (!isWrongKind(issue) || !allowed) return [{ path, message: issue.message }];
  const meaning = outline[0]?.description ? ` (${outline[0].description})` : "";
  if (value === undefined) return [{ path, message: `is missing. Add it, as ${allowed}${meaning}` }];
  const quoted = typeof value === "string" && allowsType(outline, "integer", "number", "boolean");
  return [{ path, message: `must be ${allowed}${quoted ? ", without quotes" : ""}` }];
}

function allowedValues(outline: Outline): string {
  const words = outline.flatMap(
    (option) =>
      choicesOf(option)?.map((choice) => JSON.stringify(choice)) ??
      [option.type ?? []].flat().flatMap((type) => TYPE_NAMES[type] ?? []),
  );
  // Made here, since the first use of Intl takes 6 MiB.
  return new Intl.ListFormat("en-GB", { type: "disjunction" }).format(new Set(words));
}

function suggestKey(key: string, outline: Outline, parent: unknown): string {
  const known = knownKeys(outline, parent).filter((name) => name !== "$schema");
  const home = known.find((name) =>
    knownKeys(outlineUnder(outline, parent, name), childOf(parent, name)).includes(key),
  );
  if (home) return `It belongs inside "${home}"`;
  if (known.length === 0) return "Remove it";
  const nearest = known.find((name) => name.toLowerCase() === key.toLowerCase()) ?? closest(key, known);
  if (distance(key.toLowerCase(), nearest.toLowerCase()) <= 2) return `Did you mean "${nearest}"?`;
  return `The nearest is "${nearest}"; the keys here are ${known.join(", ")}`;
}
