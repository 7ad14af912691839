// A position holds a row's sort values exactly as the database gave them, so that it can be bound again.
import { sql } from "kysely";
import type { Position } from "../../table.ts";
import type { Fragment } from "../host.ts";
import type { Dialect } from "../parse.ts";

type Operator = ">" | ">=" | "<" | "<=";

export function toPosition(values: unknown[]): Position {
  return JSON.stringify(
    values.map((value) => {
      if (typeof value === "bigint") return { integer: String(value) };
      if (value instanceof Uint8Array) return { bytes: Buffer.from(value).toString("hex") };
      return typeof value === "number" && !Number.isFinite(value) ? { number: String(value) } : value;
    }),
  );
}

export function valuesAt(position: Position): unknown[] {
  return JSON.parse(position).map((value: { integer?: string; bytes?: string; number?: string }) => {
    if (value.integer !== undefined) return BigInt(value.integer);
    if (value.bytes !== undefined) return Buffer.from(value.bytes, "hex");
    return value.number === undefined ? value : Number(value.number);
  });
}

/** Compares columns with values as ORDER BY would, and so that an index can serve. There may be fewer values. */
export function compare(dialect: Dialect, all: Fragment[], operator: Operator, values: unknown[]): Fragment {
  const [column, ...others] = all.slice(0, values.length);
  const [value, ...rest] = values;
  const [is, strictly, loosely] = [operator, operator.charAt(0), `${operator.charAt(0)}=`].map(sql.raw);
  if (others.length === 0) return sql`${column} ${is} ${value}`;
  const asRows = sql`(${sql.join([column, ...others])}) ${is} (${sql.join(values)})`;
  if (dialect === "sqlite") return asRows;
  // PostgreSQL needs the first column by itself where the others are in another table. MySQL uses no index for rows.
  if (dialect === "postgres") return sql`(${column} ${loosely} ${value} AND ${asRows})`;
  return sql`(${column} ${strictly} ${value} OR (${column} = ${value} AND ${compare(dialect, others, operator, rest)}))`;
}

export function allOf(conditions: (Fragment | undefined)[]): Fragment {
  return sql.join(
    conditions.filter((condition) => condition !== undefined),
    sql` AND `,
  );
}
