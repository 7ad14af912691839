import type { Row } from "../contract.ts";
import type { Host } from "./host.ts";

export interface HostColumn {
  name: string;
  /** The name as a query must write it. */
  sql: string;
  type: string;
  inKey: boolean;
  /** The database numbers new rows in this column. */
  counts: boolean;
  /** The table and column that a foreign key of this one column points to. Without a column, it is that table's key. */
  references?: { table: string; column?: string };
}

export interface HostTable {
  name: string;
  sql: string;
  columns: HostColumn[];
}

// Backticks, where a database takes them, because a double quote would need escaping in the config.
const COLUMNS = {
  sqlite: `
    SELECT t.name AS table_name, '\`' || replace(t.name, '\`', '\`\`') || '\`' AS table_sql,
      c.name AS name, '\`' || replace(c.name, '\`', '\`\`') || '\`' AS column_sql, c.type AS type,
      c.pk > 0 AS in_key, c.pk > 0 AND upper(c.type) = 'INTEGER' AND NOT t.wr AS counts,
      f."table" AS to_table, f."to" AS to_column
    FROM pragma_table_list t, pragma_table_info(t.name) c
    LEFT JOIN pragma_foreign_key_list(t.name) f ON f."from" = c.name
      AND f.id NOT IN (SELECT id FROM pragma_foreign_key_list(t.name) WHERE seq > 0)
    WHERE t.type = 'table' AND substr(t.name, 1, 7) <> 'sqlite_'
    ORDER BY t.name, c.cid`,
  postgres: `
    SELECT t.relname AS table_name, t.oid::regclass::text AS table_sql,
      c.attname AS name, quote_ident(c.attname) AS column_sql, format_type(c.atttypid, NULL) AS type,
      c.attnum = ANY (k.conkey) AS in_key,
      c.attidentity <> '' OR pg_get_expr(d.adbin, d.adrelid) LIKE 'nextval(%' AS counts,
      target.relname AS to_table, target_column.attname AS to_column
    FROM pg_class t
    JOIN pg_namespace s ON s.oid = t.relnamespace
    JOIN pg_attribute c ON c.attrelid = t.oid AND c.attnum > 0 AND NOT c.attisdropped
    LEFT JOIN pg_constraint k ON k.conrelid = t.oid AND k.contype = 'p'
    LEFT JOIN pg_attrdef d ON d.adrelid = t.oid AND d.adnum = c.attnum
    LEFT JOIN pg_constraint f ON f.conrelid = t.oid AND f.contype = 'f' AND f.conkey = ARRAY[c.attnum]
    LEFT JOIN pg_class target ON target.oid = f.confrelid
    LEFT JOIN pg_attribute target_column ON target_column.attrelid = f.confrelid AND target_column.attnum = f.confkey[1]
    WHERE t.relkind IN ('r', 'p') AND NOT t.relispartition AND s.nspname !~ '^(pg_|information_schema$)'
      AND has_schema_privilege(s.oid, 'USAGE') AND has_column_privilege(t.oid, c.attnum, 'SELECT')
    ORDER BY s.nspname, t.relname, c.attnum`,
  mysql: `
    SELECT table_name AS table_name, concat('\`', replace(table_name, '\`', '\`\`'), '\`') AS table_sql,
      column_name AS name, concat('\`', replace(column_name, '\`', '\`\`'), '\`') AS column_sql,
      -- MariaDB stores JSON under this type and collation.
      IF(data_type = 'longtext' AND collation_name = 'utf8mb4_bin', 'json', CAST(data_type AS CHAR)) AS type,
      column_key = 'PRI' AS in_key, extra LIKE '%auto_increment%' AS counts, to_table, to_column
    FROM information_schema.columns
    LEFT JOIN (
      SELECT table_name AS from_table, min(column_name) AS from_column,
        min(referenced_table_name) AS to_table, min(referenced_column_name) AS to_column
      FROM information_schema.key_column_usage
      WHERE table_schema = database() AND referenced_table_schema = database()
      GROUP BY table_name, constraint_name HAVING count(*) = 1
    ) AS f ON from_table = table_name AND from_column = column_name
    WHERE table_schema = database() AND table_name NOT IN (
      SELECT table_name FROM information_schema.tables WHERE table_schema = database() AND table_type = 'VIEW')
    ORDER BY table_name, ordinal_position`,
};

/** The tables that the host's account can read. No row of them is read. */
export async function readTables(host: Host): Promise<HostTable[]> {
  const tables = new Map<string, HostTable>();
  for (const row of await host.query(COLUMNS[host.dialect])) {
    const sql = String(row.table_sql);
    const table = tables.get(sql) ?? { name: String(row.table_name), sql, columns: [] };
    // A column comes once for each of its foreign keys.
    if (table.columns.at(-1)?.name !== row.name) table.columns.push(toColumn(row));
    tables.set(sql, table);
  }
  return [...tables.values()];
}

function toColumn(row: Row): HostColumn {
  return {
    name: String(row.name),
    sql: String(row.column_sql),
    type: String(row.type),
    inKey: Number(row.in_key) === 1,
    counts: Number(row.counts) === 1,
    references: row.to_table
      ? { table: String(row.to_table), column: row.to_column ? String(row.to_column) : undefined }
      : undefined,
  };
}
