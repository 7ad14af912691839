import { sql } from "kysely";
import { scopeEntries } from "../catalog.ts";
import type { Tool } from "../contract.ts";
import type { ToolConfig } from "./config.ts";
import { inputSchema } from "./fields.ts";
import { type Host, orIfBadValue } from "./host.ts";
import { requireColumns, toRows } from "./values.ts";

const FIRST_PAGE_ROWS = 1000;
const LARGEST_PAGE_ROWS = 16_000;

/** A tool's input and reading. Each page is its own short read, so nothing is open while access is checked. */
export function sqlTool(host: Host, config: ToolConfig): Pick<Tool, "input" | "run"> {
  const query = host.parse(config.query);
  const scopeColumns = scopeEntries(config.scope).map(([, column]) => column);
  const nulls = Object.fromEntries(Object.keys(config.input).map((name) => [name, null]));
  // Only PostgreSQL loses the spelling of a query's own aliases.
  const aliases = Array.from(query.parts.join(" ").matchAll(/\bAS\s+(\w+)/gi), ([, alias = ""]) => alias);
  const declared = [...new Set(scopeColumns)];
  for (const alias of host.dialect === "postgres" ? aliases : []) {
    if (!declared.some((name) => name.toLowerCase() === alias.toLowerCase())) declared.push(alias);
  }

  return {
    input: inputSchema(config.input),
    async *run(input, { subject }) {
      const given = Object.entries(input).filter(([, value]) => value !== undefined);
      const bound = host.bind(query, { ...nulls, ...Object.fromEntries(given), subject });
      // MySQL drops the ORDER BY of a subquery that has no LIMIT, so only one that has is wrapped.
      const rows = query.isLimited ? sql`SELECT * FROM (${bound}) AS q` : bound;
      for (let offset = 0, limit = FIRST_PAGE_ROWS; ; limit = Math.min(4 * limit, LARGEST_PAGE_ROWS)) {
        const page = host.compile(sql`${rows} LIMIT ${sql.lit(limit)} OFFSET ${sql.lit(offset)}`);
        const result = await host.run(page, "tool").catch(orIfBadValue(undefined));
        if (!result) return;
        requireColumns(result, scopeColumns);
        yield toRows(result, declared);
        if (result.rows.length < limit) return;
        offset += limit;
      }
    },
  };
}
