// A position holds a row's sort values exactly as the database gave them, so that it can be bound again.
import type { KeyRange, Position } from "../../table.ts";

/** The rows from `from` on that are before `below`. A bound that is left out is open. */
export type Span = Pick<KeyRange, "from" | "below">;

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
