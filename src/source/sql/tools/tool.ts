import { sql } from "kysely";
import { scopeEntries } from "../../catalog.ts";
import type { Tool } from "../../contract.ts";
import { inputSchema, resultConverter } from "../../declared/fields.ts";
import type { EventConfig, ToolConfig } from "../config.ts";
import { type Host, orIfBadValue } from "../host.ts";
import { moneyScalesIn, requireColumns, toRows } from "../values.ts";
import { ToolArguments } from "./arguments.ts";

const FIRST_PAGE_ROWS = 1000;
const LARGEST_PAGE_ROWS = 16_000;

/**
 * A tool that is a query, and reads the detail of these `events`. Each page is its own short read, so nothing is open
 * while access is checked.
 */
export function sqlTool(host: Host, config: ToolConfig, events: EventConfig[]): Tool {
  const { title, description, scope = "everyone" } = config;
  const query = host.parse(config.query ?? "");
  const scopeColumns = scopeEntries(scope).map(([, column]) => column);
  const toolArguments = new ToolArguments(host, query, config.input);
  const payloads = events.map(({ payload }) => payload);
  const convert = resultConverter(payloads, scopeColumns, host.timeZone);
  // Only PostgreSQL loses the spelling of a query's own aliases.
  const aliases = Array.from(query.parts.join(" ").matchAll(/\bAS\s+(\w+)/gi), ([, alias = ""]) => alias);
  const declared = [...new Set(scopeColumns)];
  for (const alias of host.dialect === "postgres" ? aliases : []) {
    if (!declared.some((name) => name.toLowerCase() === alias.toLowerCase())) declared.push(alias);
  }

  return {
    title,
    description,
    scope,
    input: inputSchema(config.input),
    async *run(input, { subject }) {
      const bound = await toolArguments.bind({ ...input, subject });
      // MySQL drops the ORDER BY of a subquery that has no LIMIT, so only one that has is wrapped.
      const rows = query.isLimited ? sql`SELECT * FROM (${bound}) AS q` : bound;
      for (let offset = 0, limit = FIRST_PAGE_ROWS; ; limit = Math.min(4 * limit, LARGEST_PAGE_ROWS)) {
        const page = sql`${rows} LIMIT ${sql.lit(limit)} OFFSET ${sql.lit(offset)}`;
        const result = await host.runner("tool")(page).catch(orIfBadValue(undefined));
        if (!result) return;
        requireColumns(result, [...scopeColumns, ...result.columns.map(({ name }) => name)]);
        const moneyScaleOf = moneyScalesIn(result);
        yield toRows(result, declared).map((row) => convert(row, moneyScaleOf));
        if (result.rows.length < limit) return;
        offset += limit;
      }
    },
  };
}
