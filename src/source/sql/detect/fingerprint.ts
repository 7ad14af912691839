// Each row has a fingerprint, an integer that changes with any of its values, and a range's digest is their sum.
// A sum needs no order and no buffer that a server could cut short, as MySQL does with GROUP_CONCAT. It must not
// be linear in the columns, or two rows could trade values unseen.
import { sql } from "kysely";
import type { Column } from "../drivers/driver.ts";
import type { Fragment } from "../host.ts";
import type { Dialect } from "../parse.ts";
import { ref } from "../relation.ts";
import { FINGERPRINTS, ROW_END } from "../sqlite/fingerprints.ts";

export interface Fingerprint {
  ofRow: Fragment;
  /** An aggregate, which is NULL for no rows. */
  sum: Fragment;
}

export function fingerprintOf(dialect: Dialect, columns: Column[]): Fingerprint {
  if (dialect === "sqlite") return inSqlite(columns);
  const ofRow = dialect === "postgres" ? columns.reduce(chainInPostgres, sql`1::int8`) : inMysql(columns);
  return { ofRow, sum: sql`SUM(${ofRow})` };
}

// SQLite has no hash function, and calling ours once per row would cost more than all the rest.
function inSqlite(columns: Column[]): Fingerprint {
  const values = columns.map((column) => sql`ifnull(${ref(column)}, x'1e1e')`);
  const text = sql`concat_ws(x'1f1f', ${sql.join(values)}, x${sql.lit(ROW_END.toString("hex"))})`;
  const summed = (rows: Fragment): Fragment => sql`${sql.raw(FINGERPRINTS)}(CAST(${rows} AS BLOB))`;
  return { ofRow: summed(text), sum: summed(sql`group_concat(${text}, '')`) };
}

// Each column's hash is the seed of the next. Integers and times skip the way through text, which is slow.
function chainInPostgres(seed: Fragment, column: Column): Fragment {
  const value = ref(column);
  if (column.type === "integer")
    return sql`hashint4extended(0, ${seed} # COALESCE(${value}::int8, -7046029254386353131))`;
  if (column.type === "timestamp" || column.type === "timestamptz") {
    const time = column.type === "timestamp" ? value : sql`${value} AT TIME ZONE INTERVAL '0'`;
    return sql`timestamp_hash_extended(COALESCE(${time}, '0001-02-03 04:05:06.000007'), ${seed})`;
  }
  return sql`hashtextextended(COALESCE(${value}::text, chr(30)) COLLATE "C", ${seed})`;
}

// MD5 per row costs eight times the scan. CRC32 is linear, but not once it is written in digits and taken again.
// Text is also read backwards, since words with one CRC are easy to come by.
function inMysql(columns: Column[]): Fragment {
  const values = columns.flatMap((column) => {
    // As text, a FLOAT has only six digits.
    const bytes = sql`CAST(${ref(column)}${sql.raw(column.isFloat ? " + 0e0" : "")} AS BINARY)`;
    return [sql`IFNULL(${bytes}, 0x1e)`, ...(column.isText ? [sql`CRC32(REVERSE(${bytes}))`] : [])];
  });
  // A row over max_allowed_packet gives NULL, with only a warning. Its range is then read at every comparison.
  return sql`IFNULL(CRC32(CRC32(CONCAT_WS(0x1f, ${sql.join(values)}))), UUID_SHORT())`;
}
