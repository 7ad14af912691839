import { messageOf } from "../../runtime/errors.ts";
import { METHODS, methodsOf } from "../api/config.ts";
import { checkDeclarations } from "../declared/problems.ts";
import { clockIn } from "../declared/time.ts";
import { type Report, under } from "../report.ts";
import type { SqlSourceConfig } from "./config.ts";
import { parameterNames, parseSql, settingsIn } from "./parse.ts";
import { parserWith } from "./shared.ts";
import { readUrl } from "./url/read.ts";

const WRITING_SQL =
  /^(insert|update|delete|replace|merge)\b|^with\b.*[()] ?(insert into|delete from|update \S+ set)\b/is;
const NEVER_WRITES =
  "Wakeline never writes to the app's database. To change something, make a tool that is a request to " +
  `the app's API (source.api, with "post" or "put"), which runs as the person`;

/** Reports the mistakes in a source that can be seen without the host. */
export function checkSqlSource(report: Report, config: SqlSourceConfig, hostTools?: boolean): void {
  const { timeZone, parameters, member } = config;
  if (config.type !== "sqlite") attempt(under(report, "url"), () => readUrl(config));
  const noZone = () =>
    report("timeZone", `"${timeZone}" is not a time zone; write one such as "Europe/Helsinki"`);
  if (timeZone) attempt(noZone, () => clockIn(timeZone));
  const views = Object.entries(config.views).map(([name, text]) =>
    attempt(under(report, "views", name), () => parseSql(text, config.type), "the SQL "),
  );
  // No other query can be judged without its views.
  if (views.includes(undefined)) return;
  const parse = parserWith(config.type, config);

  /** `given` is what a caller supplies. An event's query has no caller. */
  function checkQuery(report: Report, text: string | undefined, given = ["subject"]): void {
    const query = text && attempt(report, () => parse(text), "the SQL ");
    if (!query) return;
    const code = query.parts.filter((part) => typeof part === "string").join("?");
    // Strings are left out, since a SELECT may well hold such words in one.
    if (WRITING_SQL.test(code.replace(/'[^']*'/g, "''"))) return void report([], NEVER_WRITES);
    const known = [...given, ...Object.keys(parameters)].map((name) => `:${name}`).join(", ");
    const remedy =
      given.length > 0
        ? `this query can use ${known}`
        : "this query runs once for everybody, so it and its views take only source.parameters";
    for (const name of parameterNames(query).filter((name) => !given.includes(name)))
      report([], `:${name} is not a known parameter; ${remedy}`);
    for (const { name, config } of settingsIn(query)) {
      if (config.type === "probe" && given.length === 0)
        report([], `:${name} is a probe, whose change would make old rows look new; use it in a scope`);
    }
  }

  for (const name of ["subject", "claim"].filter((name) => Object.hasOwn(parameters, name)))
    report(["parameters", name], `Wakeline fills in :${name}; choose another name`);
  checkQuery(under(report, "member"), member);
  if (!member && Object.keys(config.scopes).length > 0)
    report(
      "member",
      "a source with scopes needs it; write a query that returns a row while :subject is a member",
    );
  checkDeclarations(report, config, hostTools);
  for (const [name, query] of Object.entries(config.scopes)) checkQuery(under(report, "scopes", name), query);

  for (const [name, tool] of Object.entries(config.tools)) {
    const inTool = under(report, "tools", name);
    const [method] = methodsOf(tool);
    checkQuery(under(inTool, "offeredIf"), tool.offeredIf);
    checkQuery(under(inTool, "query"), tool.query, ["subject", ...Object.keys(tool.input)]);
    if (tool.query && method)
      inTool(method, 'a tool is one query or one request, and this one has "query" too');
    if (!tool.query && !method)
      inTool(
        "query",
        `is missing. Add it as SQL, or make the tool a request with one of ${METHODS.join(", ")}`,
      );
    for (const input of Object.keys(tool.input).filter((input) => Object.hasOwn(parameters, input)))
      inTool(["input", input], `:${input} is in source.parameters; choose another name`);
  }
  for (const [name, { offeredIf, detect }] of Object.entries(config.events)) {
    const inEvent = under(report, "events", name);
    checkQuery(under(inEvent, "offeredIf"), offeredIf);
    checkQuery(under(inEvent, "detect", "query"), detect?.query, []);
    if (detect?.mode === "diff" && Object.keys(detect.changes).length === 0)
      inEvent(["detect", "changes"], 'name at least one change, such as { "created": "added" }');
  }
}

/** What `read` returns. If it throws, its message is reported after `opening`. */
function attempt<Value>(report: Report, read: () => Value, opening = ""): Value | undefined {
  try {
    return read();
  } catch (error) {
    report([], opening + messageOf(error));
    return undefined;
  }
}
