import { sql } from "kysely";
import type { SqlSourceConfig } from "../../source/sql/config.ts";
import { openHost } from "../../source/sql/host.ts";
import type { Dialect } from "../../source/sql/parse.ts";
import { Relation, ref } from "../../source/sql/relation.ts";

/** PostgreSQL and MySQL rightly ignore an index on a table that is smaller than this. */
const TELLING_ROWS = 1000;

/** How to ask for a plan, and what shows in one that has to sort every row. */
const PLANS: Record<Dialect, { explain: string; unindexed: RegExp }> = {
  sqlite: { explain: "EXPLAIN QUERY PLAN", unindexed: /TEMP B-TREE FOR ORDER BY/ },
  postgres: {
    explain: "EXPLAIN",
    unindexed: /^Limit[^\n]*\n(?:\s*(?:-> {2}Gather Merge|Workers Planned)[^\n]*\n)*\s*-> {2}Sort/,
  },
  // MySQL 9.5 and later print a tree unless told otherwise.
  mysql: { explain: "EXPLAIN FORMAT=TRADITIONAL", unindexed: /Using filesort/ },
};

/** Whether the host's own plan for finding an append event's newest row goes without an index. */
export async function lacksCursorIndex(
  config: SqlSourceConfig,
  event: string,
  rowCount: number,
): Promise<boolean> {
  const detect = config.events[event]?.detect;
  if (detect?.mode !== "append" || (config.type !== "sqlite" && rowCount < TELLING_ROWS)) return false;
  const host = openHost(config);
  try {
    const relation = new Relation(host, host.parse(detect.query), { declared: [], required: [] });
    const cursor = ref(await relation.column(detect.cursor, "tool"));
    const newest = relation.wrapped(sql`WHERE ${cursor} IS NOT NULL ORDER BY ${cursor} DESC LIMIT 1`, {});
    const { explain, unindexed } = PLANS[config.type];
    const plan = sql`${sql.raw(explain)} ${newest}`;
    const { rows } = await host.run(host.compile(plan), "tool");
    // In SQLite's plan, the second column is 0 for the outermost query's own steps.
    const steps = config.type === "sqlite" ? rows.filter(([, parent]) => Number(parent) === 0) : rows;
    return unindexed.test(steps.map((row) => row.join(" ")).join("\n"));
  } finally {
    await host.close();
  }
}
