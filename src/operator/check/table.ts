// What only the database can say about an event's query: its indexes, its NULL cursors, and whether it reuses ids.
import { sql } from "kysely";
import { keyColumns } from "../../source/detection.ts";
import type { DetectConfig, SqlSourceConfig } from "../../source/sql/config.ts";
import type { Column } from "../../source/sql/drivers/driver.ts";
import { type Host, openHost } from "../../source/sql/host.ts";
import type { Dialect } from "../../source/sql/parse.ts";
import { Relation, ref } from "../../source/sql/relation.ts";
import { type Finding, hint } from "../finding.ts";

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

const CREATION =
  /^(created|inserted)(_?(at|on|time|date|unix))?$|^(create|creation)_?(time|date)$|^date_?created$/i;

/** Whether a column's name says that it holds the time at which its row was made. */
export function isCreationTime(name: string): boolean {
  return CREATION.test(name);
}

export async function checkTable(
  config: SqlSourceConfig,
  detect: DetectConfig,
  rowCount: number,
): Promise<Finding[]> {
  const host = openHost(config);
  try {
    const relation = new Relation(host, host.parse(detect.query), { declared: [], required: [] });
    const cursor =
      detect.mode === "append" && detect.cursor ? await relation.column(detect.cursor, "tool") : undefined;
    const key: Column[] = [];
    for (const name of keyColumns(detect)) key.push(await relation.column(name, "tool"));
    const isLarge = rowCount >= TELLING_ROWS;
    const findings: Finding[] = [];

    if (cursor && (isLarge || host.dialect === "sqlite") && (await lacksIndex(host, relation, cursor))) {
      const text = "No index serves the cursor, so each commit makes Wakeline read every row.";
      findings.push(hint("index", text, "Choose an indexed column, such as the id, or index this one."));
    }
    if (isLarge && (await lacksIndex(host, relation, key[0] as Column))) {
      const text = "No index serves the key, so a comparison, and each delivery, runs the whole query.";
      findings.push(hint("index", text, "Put an indexed column first in the key, or index this one."));
    }
    const nulls =
      cursor && (await relation.select(sql`WHERE ${ref(cursor)} IS NULL LIMIT 1`, {}, host.runner("tool")));
    if (nulls?.rows.length) {
      const text = `The cursor ${cursor?.name} is NULL in some rows. Such a row arrives later, and again once it has a value.`;
      findings.push(hint("cursor", text, "Choose a cursor that every row has, or none."));
    }
    if (host.dialect === "sqlite")
      findings.push(...(await reuseFindings(host, cursor ? [...key, cursor] : key)));
    return findings;
  } finally {
    await host.close();
  }
}

/** Whether the host's own plan for finding a column's greatest value goes without an index. */
async function lacksIndex(host: Host, relation: Relation, column: Column): Promise<boolean> {
  const newest = relation.wrapped(
    sql`WHERE ${ref(column)} IS NOT NULL ORDER BY ${ref(column)} DESC LIMIT 1`,
    {},
  );
  const { explain, unindexed } = PLANS[host.dialect];
  const { rows } = await host.run(host.compile(sql`${sql.raw(explain)} ${newest}`), "tool");
  // In SQLite's plan, the second column is 0 for the outermost query's own steps.
  const steps = host.dialect === "sqlite" ? rows.filter(([, parent]) => Number(parent) === 0) : rows;
  return unindexed.test(steps.map((row) => row.join(" ")).join("\n"));
}

// Without AUTOINCREMENT, SQLite gives a new row the greatest id plus one, which may be that of a deleted row.
async function reuseFindings(host: Host, identity: Column[]): Promise<Finding[]> {
  const { origin } = identity[0] as Column;
  if (
    !origin ||
    identity.some((column) => column.origin?.table !== origin.table || column.origin.column !== origin.column)
  )
    return [];
  const columns = await host.query(
    `SELECT c.name, c.pk, c."notnull", upper(c.type) AS type FROM sqlite_schema AS t, pragma_table_list(t.name) AS l, pragma_table_info(t.name) AS c
     WHERE t.name = :table AND NOT l.wr AND t.sql NOT LIKE '%AUTOINCREMENT%'`,
    { table: origin.table },
  );
  const [id, ...others] = columns.filter(({ pk }) => pk !== 0);
  const isRowId =
    origin.column === "rowid" || (id?.name === origin.column && id.type === "INTEGER" && others.length === 0);
  if (columns.length === 0 || !isRowId) return [];
  const creation = columns.find(({ name }) => isCreationTime(String(name)));
  const text = `${origin.table} has no AUTOINCREMENT, so a new row may get the id of one that was just deleted, and pass for an edit of it.`;
  // A row with a NULL in its key makes no event.
  const how = creation?.notnull ? "" : ` as "coalesce(${creation?.name}, '') AS made", since it may be NULL`;
  const remedy = creation
    ? `Return ${creation.name} from the query${how}, and add it to the key.`
    : "If its newest rows are ever deleted, add to the key a column that never changes and tells two rows apart.";
  return [hint("key", text, remedy)];
}
