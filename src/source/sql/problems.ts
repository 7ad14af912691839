import { messageOf } from "../../runtime/errors.ts";
import { type ConfigProblem, problemAt } from "../../runtime/explain.ts";
import type { KeyPath } from "../../runtime/outline.ts";
import { METHODS } from "../api/contract.ts";
import { declarationProblems } from "../declared/problems.ts";
import { methodsOf } from "../declared/requests.ts";
import { clockIn } from "../declared/time.ts";
import type { SqlSourceConfig, ToolConfig } from "./config.ts";
import { parameterNames, parseSql, settingsIn } from "./parse.ts";
import { Shared } from "./shared.ts";
import { readUrl } from "./url/read.ts";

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
  if (config.member && config.api?.whoami.since)
    yield problemAt(
      ["source", "api", "whoami", "since"],
      "would take the place of source.member, which is then never asked; remove it",
    );
  yield* declarationProblems(config, { scopes: Object.keys(config.scopes), hostTools });
  for (const [name, query] of Object.entries(config.scopes))
    yield* sqlProblems(config, ["source", "scopes", name], query, ["subject"]);

  for (const [name, tool] of Object.entries(config.tools)) {
    const at = ["source", "tools", name];
    if (tool.offeredIf) yield* sqlProblems(config, [...at, "offeredIf"], tool.offeredIf, ["subject"]);
    yield* queryProblems(config, at, tool);
    for (const input of Object.keys(tool.input).filter((input) => Object.hasOwn(config.parameters, input)))
      yield problemAt([...at, "input", input], `:${input} is in source.parameters; choose another name`);
  }
  for (const [name, event] of Object.entries(config.events)) {
    const at = ["source", "events", name];
    if (event.offeredIf) yield* sqlProblems(config, [...at, "offeredIf"], event.offeredIf, ["subject"]);
    if (event.detect) yield* sqlProblems(config, [...at, "detect", "query"], event.detect.query, []);
    if (event.detect?.mode === "diff" && Object.keys(event.detect.changes).length === 0)
      yield problemAt(
        [...at, "detect", "changes"],
        'name at least one change, such as { "created": "added" }',
      );
  }
}

function* queryProblems(config: SqlSourceConfig, at: KeyPath, tool: ToolConfig): Iterable<ConfigProblem> {
  const [method] = methodsOf(tool);
  if (tool.query)
    yield* sqlProblems(config, [...at, "query"], tool.query, ["subject", ...Object.keys(tool.input)]);
  if (tool.query && method)
    yield problemAt([...at, method], 'a tool is one query or one request, and this one has "query" too');
  if (!tool.query && !method)
    yield problemAt(
      [...at, "query"],
      `is missing. Add it as SQL, or make the tool a request with one of ${METHODS.join(", ")}`,
    );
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
