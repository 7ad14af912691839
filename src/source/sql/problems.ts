import { messageOf } from "../../runtime/errors.ts";
import { type ConfigProblem, problemAt, under } from "../../runtime/explain.ts";
import type { KeyPath } from "../../runtime/outline.ts";
import { needsOf } from "../api/headers.ts";
import { scopeEntries } from "../catalog.ts";
import type { EventConfig, FieldConfig, SqlSourceConfig, ToolConfig } from "./config.ts";
import { detailOf, fitsType } from "./fields.ts";
import { parameterNames, parseSql, settingsIn } from "./parse.ts";
import { Shared } from "./shared.ts";
import { clockIn } from "./time.ts";
import { requestOf, requestProblems } from "./tools/request-tool.ts";
import { readUrl } from "./url/read.ts";

const MISSING_SCOPE =
  'is missing. Say who may see these rows: { "team": "teamId" } gives a row to those who hold its teamId ' +
  'in the scope "team", and "everyone" gives it to all members';

const WRITING_SQL =
  /^(insert|update|delete|replace|merge)\b|^with\b.*[()] ?(insert into|delete from|update \S+ set)\b/is;

/** The mistakes in a source that can be seen without the host. */
export function* sourceProblems(config: SqlSourceConfig, hostTools: boolean): Iterable<ConfigProblem> {
  try {
    if (config.type !== "sqlite") readUrl(config);
  } catch (error) {
    yield problemAt(["source", "url"], messageOf(error));
  }
  try {
    if (config.timeZone) clockIn(config.timeZone);
  } catch {
    yield problemAt(
      ["source", "timeZone"],
      `"${config.timeZone}" is not a time zone; write one such as "Europe/Helsinki"`,
    );
  }
  const brokenViews = Object.entries(config.views).flatMap(([name, text]) =>
    syntaxProblems(config, ["source", "views", name], text),
  );
  // No other query can be judged without its views.
  if (brokenViews.length > 0) return yield* brokenViews;
  for (const name of ["subject", "claim"].filter((name) => Object.hasOwn(config.parameters, name)))
    yield problemAt(["source", "parameters", name], `Wakeline fills in :${name}; choose another name`);
  if (config.member) yield* sqlProblems(config, ["source", "member"], config.member, ["subject"]);
  else if (Object.keys(config.scopes).length > 0)
    yield problemAt(
      ["source", "member"],
      "a source with scopes needs it; write a query that returns a row while :subject is a member",
    );
  if (
    config.upstream &&
    needsOf(config.upstream) === "token" &&
    !(config.api && needsOf(config.api) === "token")
  )
    yield problemAt(
      ["source", "upstream", "headers"],
      "{token} is the token that a person links, so it needs a source.api that takes {token} too",
    );
  for (const [name, query] of Object.entries(config.scopes))
    yield* sqlProblems(config, ["source", "scopes", name], query, ["subject"]);

  for (const [name, tool] of Object.entries(config.tools)) {
    const at = ["source", "tools", name];
    yield* guardProblems(config, at, tool, requestOf(tool) !== undefined);
    yield* under(at, requestProblems(config, tool));
    yield* enumProblems([...at, "input"], tool.input);
    if (tool.query)
      yield* sqlProblems(config, [...at, "query"], tool.query, ["subject", ...Object.keys(tool.input)]);
    if (Object.hasOwn(tool.input, "subject"))
      yield problemAt([...at, "input", "subject"], ":subject is always the caller; choose another name");
    for (const input of Object.keys(tool.input).filter((input) => Object.hasOwn(config.parameters, input)))
      yield problemAt([...at, "input", input], `:${input} is in source.parameters; choose another name`);
  }
  for (const [name, event] of Object.entries(config.events)) {
    const at = ["source", "events", name];
    yield* guardProblems(config, at, event, requestOf(config.tools[event.tool]) !== undefined);
    yield* enumProblems([...at, "payload"], event.payload);
    if (event.addressee)
      yield* unknownName([...at, "addressee", "scope"], event.addressee.scope, config, "scopes");
    if (!hostTools && !config.upstream) yield* unknownName([...at, "tool"], event.tool, config, "tools");
    if (event.detect) yield* sqlProblems(config, [...at, "detect", "query"], event.detect.query, []);
    if (event.detect?.mode === "diff" && Object.keys(event.detect.changes).length === 0)
      yield problemAt(
        [...at, "detect", "changes"],
        'name at least one change, such as { "created": "added" }',
      );
  }
}

function* guardProblems(
  config: SqlSourceConfig,
  at: KeyPath,
  guarded: EventConfig | ToolConfig,
  asksApp: boolean,
) {
  if (!guarded.scope && !asksApp) yield problemAt([...at, "scope"], MISSING_SCOPE);
  for (const [scope] of scopeEntries(guarded.scope))
    yield* unknownName([...at, "scope"], scope, config, "scopes");
  if (guarded.offeredIf) yield* sqlProblems(config, [...at, "offeredIf"], guarded.offeredIf, ["subject"]);
}

function* unknownName(at: KeyPath, name: string, config: SqlSourceConfig, list: "scopes" | "tools") {
  if (Object.hasOwn(config[list], name)) return;
  const known = Object.keys(config[list]).join(", ");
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

/** `given` is what a caller supplies. An event's query has no caller. */
function* sqlProblems(
  config: SqlSourceConfig,
  at: KeyPath,
  text: string,
  given: string[],
): Iterable<ConfigProblem> {
  const broken = syntaxProblems(config, at, text);
  if (broken.length > 0) return yield* broken;
  const query = new Shared(config.type, config).parse(text);
  // Strings are left out, since a SELECT may well hold such words in one.
  if (
    WRITING_SQL.test(
      query.parts
        .filter((part) => typeof part === "string")
        .join("?")
        .replace(/'[^']*'/g, "''"),
    )
  )
    return yield problemAt(
      at,
      `Wakeline never writes to the app's database. To change something, make a tool that is a request to the app's API (source.api, with "post" or "put"), which runs as the person`,
    );
  const known = [...given, ...Object.keys(config.parameters)].map((name) => `:${name}`).join(", ");
  const remedy =
    given.length > 0
      ? `this query can use ${known}`
      : "this query runs once for everybody, so it and its views take only source.parameters";
  for (const name of parameterNames(query)) {
    if (!given.includes(name)) yield problemAt(at, `:${name} is not a known parameter; ${remedy}`);
  }
  for (const { name, config } of given.length > 0 ? [] : settingsIn(query)) {
    if (config.type === "probe")
      yield problemAt(
        at,
        `:${name} is a probe, whose change would make old rows look new; use it in a scope`,
      );
  }
}

function syntaxProblems({ type }: SqlSourceConfig, at: KeyPath, text: string): ConfigProblem[] {
  try {
    parseSql(text, type);
    return [];
  } catch (error) {
    return [problemAt(at, `the SQL ${messageOf(error)}`)];
  }
}
