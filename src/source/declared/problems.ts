import { type ConfigProblem, problemAt, under } from "../../runtime/explain.ts";
import type { KeyPath } from "../../runtime/outline.ts";
import { scopeEntries } from "../catalog.ts";
import type { Declarations, DeclaredEvent, DeclaredTool, FieldConfig } from "./config.ts";
import { detailOf, fitsType } from "./fields.ts";
import { serverProblems, toolRequestProblems } from "./request-problems.ts";
import { isRequest } from "./requests.ts";

const MISSING_SCOPE =
  'is missing. Say who may see these rows: { "team": "teamId" } gives a row to those who hold its teamId ' +
  'in the scope "team", and "everyone" gives it to all members';

interface Context {
  /** The scopes that the source can answer about. */
  scopes: string[];
  /** Events may name tools that the embedding server has. */
  hostTools: boolean;
}

/** The mistakes in what a config declares, whatever its source. */
export function* declarationProblems(
  config: Declarations,
  { scopes, hostTools }: Context,
): Iterable<ConfigProblem> {
  yield* under(["source"], serverProblems(config));
  for (const [name, { verify, secret }] of Object.entries(config.hooks)) {
    // Any other text would be decoded to a shorter key, or to none.
    if (verify === "standard-webhooks" && !/^(whsec_)?[A-Za-z\d+/]{16,}=*$/.test(secret))
      yield problemAt(["source", "hooks", name, "secret"], "must be whsec_ and base64, as the app gives it");
  }
  for (const [name, tool] of Object.entries(config.tools)) {
    const at = ["source", "tools", name];
    yield* scopeProblems(at, tool, scopes, isRequest(tool));
    yield* under(at, toolRequestProblems(config, tool));
    yield* enumProblems([...at, "input"], tool.input);
    if (Object.hasOwn(tool.input, "subject"))
      yield problemAt([...at, "input", "subject"], ":subject is always the caller; choose another name");
  }
  for (const [name, event] of Object.entries(config.events)) {
    const at = ["source", "events", name];
    yield* scopeProblems(at, event, scopes, isRequest(config.tools[event.tool]));
    yield* enumProblems([...at, "payload"], event.payload);
    if (event.hook)
      yield* unknownName([...at, "hook", "from"], event.hook.from, Object.keys(config.hooks), "hooks");
    if (event.addressee)
      yield* unknownName([...at, "addressee", "scope"], event.addressee.scope, scopes, "scopes");
    if (!hostTools && !config.upstream)
      yield* unknownName([...at, "tool"], event.tool, Object.keys(config.tools), "tools");
  }
}

function* scopeProblems(
  at: KeyPath,
  guarded: DeclaredEvent | DeclaredTool,
  scopes: string[],
  asksApp: boolean,
) {
  if (!guarded.scope && !asksApp) yield problemAt([...at, "scope"], MISSING_SCOPE);
  for (const [scope] of scopeEntries(guarded.scope))
    yield* unknownName([...at, "scope"], scope, scopes, "scopes");
}

function* unknownName(at: KeyPath, name: string, names: string[], list: "scopes" | "tools" | "hooks") {
  if (names.includes(name)) return;
  const known = names.join(", ");
  yield problemAt(
    at,
    `"${name}" is not in source.${list}; add it there${known && `, or use one of: ${known}`}`,
  );
}

function* enumProblems(at: KeyPath, fields: Record<string, FieldConfig>) {
  for (const [name, field] of Object.entries(fields)) {
    const { type, enum: values = [] } = detailOf(field);
    for (const value of values.filter((value) => !fitsType(value, type)))
      yield problemAt(
        [...at, name, "enum"],
        `${JSON.stringify(value)} is not of type ${type}; change the value or the type`,
      );
  }
}
