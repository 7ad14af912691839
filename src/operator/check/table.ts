// What only the database can say about an event's query: its indexes, its NULL cursors, and whether it reuses ids.
import { sql } from "kysely";
import { keyColumns } from "../../source/detection.ts";
import type { DetectConfig } from "../../source/sql/config.ts";
import type { Column } from "../../source/sql/drivers/driver.ts";
import type { Host } from "../../source/sql/host.ts";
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

export async function checkTable(host: Host, detect: DetectConfig, rowCount: number): Promise<Finding[]> {
  const relation = new Relation(host, host.parse(detect.query), { declared: [], required: [] });
  const cursor = detect.cursor === undefined ? undefined : await relation.column(detect.cursor, "tool");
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
  const identity = [...key];
  if (cursor && detect.mode === "append") {
    identity.push(cursor);
    const nulls = await relation.select(sql`WHERE ${ref(cursor)} IS NULL LIMIT 1`, {}, host.runner("tool"));
    const text = `The cursor ${cursor.name} is NULL in some rows. Such a row arrives later, and again once it has a value.`;
    if (nulls.rows.length > 0)
      findings.push(hint("cursor", text, "Choose a cursor that every row has, or none."));
  }
  if (!detect.since && identity.every(({ name }) => name === key[0]?.name))
    findings.push(...(await sinceFindings(host, relation, key[0] as Column)));
  return findings;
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

// Ids are given out again after a database is restored, and by SQLite without AUTOINCREMENT once the newest row is deleted.
async function sinceFindings(host: Host, relation: Relation, id: Column): Promise<Finding[]> {
  const isCounted = host.dialect === "postgres" ? id.type === "integer" : !id.isText && !id.isBinary;
  if (!isCounted) return [];
  const { columns } = await relation.select(sql`LIMIT 0`, {}, host.runner("tool"));
  const stored = id.origin ? await host.query("SELECT name FROM pragma_table_info(:table)", id.origin) : [];
  const [returned, unreturned] = [columns, stored].map((some) =>
    some.map(({ name }) => String(name)).find(isCreationTime),
  );
  const text = `A row that gets an earlier row's ${id.name}, as after a restore, would pass for an edit of it and make no event.`;
  const remedy = returned
    ? `Add "since": "${returned}" to detect.`
    : `Return ${unreturned ?? "a column that never changes, such as a creation time,"} from the query, and name it in detect.since.`;
  return [hint("key", text, remedy)];
}
