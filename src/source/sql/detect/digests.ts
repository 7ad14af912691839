import { sql } from "kysely";
import type { KeyRange, Position } from "../../table.ts";
import type { Fragment } from "../host.ts";
import type { Fingerprint } from "./fingerprint.ts";
import type { Order, Query } from "./order.ts";
import { allOf } from "./positions.ts";

/** A statement takes this many rows for each millisecond that it costs anyway, to keep that a small part of it. */
const ROWS_PER_FIXED_MS = 4000;
/** SQLite sorts the rows of a statement with several ranges, and a host with a rollback journal waits meanwhile. */
const MOST_ROWS = { sqlite: 150_000, postgres: 2_000_000, mysql: 1_000_000 };
const MOST_RANGES = 256;

/**
 * Has the database digest key ranges. Where an index serves them, each is a short statement of its own. Where none
 * does, as for an unindexed key or a window function, every statement runs the whole query, so one takes many
 * ranges at once. Plans tell that differently on each database, so it is measured: by the time to digest one key.
 */
export class Digester {
  /** What a statement costs however few rows it covers. */
  fixedMs = 0;
  #measuredAtRanges = 0;

  constructor(
    private readonly query: Query,
    private readonly order: Order,
    private readonly fingerprint: Fingerprint,
  ) {}

  async *digests(ranges: KeyRange[]): AsyncIterable<bigint> {
    await this.#measure(ranges);
    const room = Math.min(this.fixedMs * ROWS_PER_FIXED_MS, MOST_ROWS[this.query.host.dialect]);
    let [group, rows] = [[] as KeyRange[], 0];
    for (const range of ranges) {
      if (group.length === MOST_RANGES || (group.length > 0 && rows + range.rows > room)) {
        yield* await this.#ofGroup(group);
        [group, rows] = [[], 0];
      }
      group.push(range);
      rows += range.rows;
    }
    if (group.length > 0) yield* await this.#ofGroup(group);
  }

  async #ofGroup(ranges: KeyRange[]): Promise<bigint[]> {
    const { sum } = this.fingerprint;
    const digests = ranges.map(() => 0n);
    const starts = ranges.slice(1).map(({ from }) => from as Position);
    const columns = sql`${this.#rangeNumber(starts, 0)} AS n, ${sum} AS digest`;
    const grouping = starts.length > 0 ? sql`GROUP BY 1` : sql``;
    for await (const slice of this.order.slices({ from: ranges[0]?.from, below: ranges.at(-1)?.below })) {
      for (const [number, digest] of await this.#select(
        columns,
        sql`WHERE ${this.order.where(slice)} ${grouping}`,
      ))
        digests[Number(number)] = (digests[Number(number)] ?? 0n) + BigInt((digest ?? 0) as string);
    }
    return digests.map((digest) => BigInt.asUintN(64, digest));
  }

  /** A binary search, in SQL, for the range that a row is in. */
  #rangeNumber(starts: Position[], first: number): Fragment {
    const middle = starts.length >> 1;
    const start = starts[middle];
    if (start === undefined) return sql.lit(first);
    const before = this.#rangeNumber(starts.slice(0, middle), first);
    const after = this.#rangeNumber(starts.slice(middle + 1), first + middle + 1);
    return sql`CASE WHEN ${this.order.is("<", start)} THEN ${before} ELSE ${after} END`;
  }

  async #measure(ranges: KeyRange[]): Promise<void> {
    const key = ranges.at(-1)?.from;
    if (key === undefined || ranges.length <= 2 * this.#measuredAtRanges) return;
    const where = sql`WHERE ${allOf([this.order.is(">=", key), this.order.is("<=", key)])}`;
    // The quickest of a few, since the first may have to open a connection, or meet a busy moment.
    let least = Number.POSITIVE_INFINITY;
    for (let tries = 0; tries < 3 && least > 1 && (tries < 2 || least < 20); tries++) {
      const began = performance.now();
      await this.#select(this.fingerprint.sum, where);
      least = Math.min(least, performance.now() - began);
    }
    this.fixedMs = least;
    this.#measuredAtRanges = ranges.length;
  }

  async #select(columns: Fragment, clauses: Fragment): Promise<unknown[][]> {
    const { host, relation, run } = this.query;
    return (await run(host.compile(relation.wrapped(clauses, {}, columns)))).rows;
  }
}
