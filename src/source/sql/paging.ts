import type { Position } from "../table.ts";
import type { Result } from "./drivers/driver.ts";

/** For a reading that knows nothing yet of how wide the rows are. */
export const FIRST_PAGE_ROWS = 250;
/** A host with a rollback journal cannot commit during a read, so each is short. */
const PAGE_ROWS = 2000;
const PAGE_BYTES = 8_000_000;
/** A page this slow has no index behind it and costs the same at any size, so fewer and larger ones are read. */
const SLOW_PAGE_MS = 100;
export const LARGE_PAGE_ROWS = 32_000;

interface Scan {
  /** The first rows in order, from a position on. */
  select(from: Position | undefined, limit: number): Promise<Result>;
  positionOf(result: Result, index: number): Position;
  from: Position | undefined;
  firstLimit: number;
}

/**
 * Reads rows in order, each page its own short read. A page leaves the rows at its last position to the next,
 * which starts there, so a host that writes meanwhile cannot push a row between two pages.
 */
export async function* readInOrder(scan: Scan): AsyncIterable<Result> {
  let { from, firstLimit: limit } = scan;
  const starts = new Set([from]);
  for (;;) {
    const page = await scan.select(from, limit);
    if (page.rows.length < limit) return yield page;

    const next = scan.positionOf(page, limit - 1);
    let end = limit - 1;
    while (end > 0 && scan.positionOf(page, end - 1) === next) end--;
    // Rows that the database sorts as equal have to fit in one page.
    if (end === 0 || starts.has(next)) {
      limit *= 2;
      continue;
    }
    yield { ...page, rows: page.rows.slice(0, end) };
    starts.add(next);
    from = next;
    const wanted = page.ms > SLOW_PAGE_MS ? Math.min(4 * limit, LARGE_PAGE_ROWS) : PAGE_ROWS;
    limit = Math.max(2, Math.min(wanted, Math.ceil((PAGE_BYTES * limit) / bytesIn(page))));
  }
}

export function bytesIn({ rows }: Result): number {
  let bytes = 0;
  for (const row of rows) {
    for (const value of row)
      bytes += 16 + (typeof value === "string" || value instanceof Uint8Array ? value.length : 0);
  }
  return bytes;
}
