import { quoteLargeIntegers } from "../../runtime/json.ts";
import { indexOfName } from "../columns.ts";
import type { Row } from "../contract.ts";
import type { Column, Result } from "./drivers/driver.ts";

export const UUID_BYTES = 16;

/** A database value as exact JSON. Sixteen bytes read as a UUID, and other bytes as hexadecimal. */
export function readable(value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value === "number" && !Number.isFinite(value)) return String(value);
  if (!(value instanceof Uint8Array)) return value;
  const hex = Buffer.from(value).toString("hex");
  return value.length === UUID_BYTES ? hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-") : hex;
}

/** A JSON column's value. An integer that a number cannot hold becomes text, as it does in a column of its own. */
export function parseExactJson(text: string): unknown {
  return JSON.parse(quoteLargeIntegers(text));
}

/** Replaces each value of one column that is not NULL. */
export function parseColumn<Raw>(rows: unknown[][], index: number, parse: (value: Raw) => unknown): void {
  for (const row of rows) if (row[index] !== null) row[index] = parse(row[index] as Raw);
}

/** A value that was read from a column, in the form in which the database finds it equal to the stored one. */
export function asStored(value: unknown, column: Column | undefined): unknown {
  return column?.isFloat && typeof value === "number" ? Math.fround(value) : value;
}

/** The bytes that `readable` would show as this text. */
export function bytesOf(text: string): Buffer | undefined {
  const bytes = Buffer.from(text.replaceAll("-", ""), "hex");
  return readable(bytes) === text ? bytes : undefined;
}

export function indexOfColumn({ columns }: Pick<Result, "columns">, name: string): number {
  const names = columns.map((column) => column.name);
  return indexOfName(names, name);
}

/** Tells, by a column's declared name, how many digits of its money are the fraction. */
export function moneyScalesIn({ columns }: Pick<Result, "columns">): (name: string) => number | undefined {
  const hasMoney = columns.some(({ moneyScale }) => moneyScale !== undefined);
  return (name) => (hasMoney ? columns[indexOfColumn({ columns }, name)]?.moneyScale : undefined);
}

/** Throws unless a result has each of these columns, once. */
export function requireColumns(result: Pick<Result, "columns">, names: readonly string[]): void {
  const returned = result.columns.map(({ name }) => name);
  const missing = [...new Set(names)].filter((name) => indexOfColumn(result, name) < 0);
  if (missing.length > 0)
    throw new Error(
      `the query returns no column named ${missing.join(" or ")} (it returns ${returned.join(", ")})`,
    );
  for (const name of names) {
    const own = returned[indexOfColumn(result, name)] ?? name;
    // In a subquery, SQLite renames the second "id" to "id:1".
    if (returned.indexOf(own) !== returned.lastIndexOf(own) || returned.includes(`${own}:1`))
      throw new Error(`the query returns two columns named ${own}; give one another name with AS`);
  }
}

/** Readable rows, with the `declared` columns under their declared spelling. */
export function toRows(result: Result, declared: readonly string[] = []): Row[] {
  const renamed = declared
    .map((name): [string, number] => [name, indexOfColumn(result, name)])
    .filter(([, index]) => index >= 0);
  const others = result.columns
    .map(({ name }, index): [string, number] => [name, index])
    .filter(([name, index]) => !renamed.some(([as, from]) => as === name || from === index));
  const layout = [...new Map([...renamed, ...others])].sort(([, a], [, b]) => a - b);
  return result.rows.map((values) => {
    const row: Row = {};
    for (const [name, index] of layout) row[name] = readable(values[index]);
    return row;
  });
}

export function bytesIn({ rows }: Result): number {
  let bytes = 0;
  for (const row of rows) {
    for (const value of row)
      bytes += 16 + (typeof value === "string" || value instanceof Uint8Array ? value.length : 0);
  }
  return bytes;
}
