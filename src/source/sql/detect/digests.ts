/**
 * Has the database digest key ranges, in as few statements as keeps each of them short.
 *
 * Where an index serves the ranges, a statement costs little besides its rows. On SQLite, each range then gets its
 * own. A server is a round trip away, so there neighbours are first summed together: digests add up, and most have
 * not changed. Only if the sum is not that of their known digests are they digested one by one.
 *
 * Where no index does, as for an unindexed key or a window function, every statement runs the whole query, so one
 * digests many ranges, one by one. Plans tell the cases apart differently on each database, so it is measured: by
 * the time to digest a single key.
 */
import { sql } from "kysely";
import type { DigestedRange, Position } from "../../table.ts";
import type { Result } from "../drivers/driver.ts";
import type { Fragment } from "../host.ts";
import type { Fingerprint } from "./fingerprint.ts";
import type { Order, Query } from "./order.ts";
import { allOf } from "./positions.ts";

/** A statement that takes longer than this for a single key is taken to run the whole query. */
const COSTLY_STATEMENT_MS = 20;
/** A statement takes this many rows for each millisecond that it costs anyway, to keep that a small part of it. */
const ROWS_PER_FIXED_MS = 4000;
/** SQLite sorts the rows of a statement with several ranges, and a host with a rollback journal waits meanwhile. */
const MOST_ROWS = { sqlite: 150_000, postgres: 2_000_000, mysql: 1_000_000 };
const MOST_RANGES = 256;
/** Sums take twice as many ranges each time, while one takes less than this besides twice the fixed cost. */
const QUICK_SUM_MS = 10;
const MOST_SUMMED_RANGES = 16;

export class Digester {
  /** What a statement costs however few rows it covers. */
  #fixedMs = 0;
  #measuredAtRanges = 0;

  constructor(
    private readonly query: Query,
    private readonly order: Order,
    private readonly fingerprint: Fingerprint,
  ) {}

  /** Whether a statement costs much the same for a few rows as for many. */
  get isCostly(): boolean {
    return this.#fixedMs > COSTLY_STATEMENT_MS;
  }

  async *digests(ranges: DigestedRange[]): AsyncIterable<bigint> {
    await this.#measure(ranges);
    const isSummed = this.query.host.dialect !== "sqlite" && !this.isCostly;
    yield* isSummed ? this.#bySums(ranges) : this.#byGroups(ranges);
  }

  async *#bySums(ranges: DigestedRange[]): AsyncIterable<bigint> {
    for (let at = 0, count = 1; at < ranges.length; ) {
      const group = ranges.slice(at, at + count);
      const { digests, ms } = await this.#digestsOf(group, []);
      const known = group.map(({ digest }) => digest);
      const knownSum = known.reduce((sum, digest) => sum + digest);
      if (group.length === 1) yield* digests;
      else yield* digests[0] === BigInt.asUintN(64, knownSum) ? known : await this.#ofEach(group);
      at += count;
      const isQuick = ms < QUICK_SUM_MS + 2 * this.#fixedMs;
      count = isQuick ? Math.min(2 * count, MOST_SUMMED_RANGES) : Math.ceil(count / 2);
    }
  }

  async *#byGroups(ranges: DigestedRange[]): AsyncIterable<bigint> {
    const room = Math.min(this.#fixedMs * ROWS_PER_FIXED_MS, MOST_ROWS[this.query.host.dialect]);
    let [group, rows] = [[] as DigestedRange[], 0];
    for (const range of ranges) {
      if (group.length === MOST_RANGES || (group.length > 0 && rows + range.rows > room)) {
        yield* await this.#ofEach(group);
        [group, rows] = [[], 0];
      }
      group.push(range);
      rows += range.rows;
    }
    if (group.length > 0) yield* await this.#ofEach(group);
  }

  async #ofEach(group: DigestedRange[]): Promise<bigint[]> {
    const starts = group.slice(1).map(({ from }) => from as Position);
    return (await this.#digestsOf(group, starts)).digests;
  }

  /** Cuts a group's keys at these positions, and digests each part. */
  async #digestsOf(group: DigestedRange[], cuts: Position[]): Promise<{ digests: bigint[]; ms: number }> {
    const digests = Array.from({ length: cuts.length + 1 }, () => 0n);
    let ms = 0;
    const columns = sql`${this.#partNumber(cuts, 0)} AS n, ${this.fingerprint.sum} AS digest`;
    const grouping = cuts.length > 0 ? sql`GROUP BY 1` : sql``;
    for await (const slice of this.order.slices({ from: group[0]?.from, below: group.at(-1)?.below })) {
      const result = await this.#select(columns, sql`WHERE ${this.order.where(slice)} ${grouping}`);
      ms += result.ms;
      for (const [number, digest] of result.rows)
        digests[Number(number)] = (digests[Number(number)] ?? 0n) + BigInt((digest ?? 0) as string);
    }
    return { digests: digests.map((digest) => BigInt.asUintN(64, digest)), ms };
  }

  /** A binary search, in SQL, for the part that a row is in. */
  #partNumber(cuts: Position[], first: number): Fragment {
    const middle = cuts.length >> 1;
    const cut = cuts[middle];
    if (cut === undefined) return sql.lit(first);
    const before = this.#partNumber(cuts.slice(0, middle), first);
    const after = this.#partNumber(cuts.slice(middle + 1), first + middle + 1);
    return sql`CASE WHEN ${this.order.is("<", cut)} THEN ${before} ELSE ${after} END`;
  }

  async #measure(ranges: DigestedRange[]): Promise<void> {
    const key = ranges.at(-1)?.from;
    if (key === undefined || ranges.length <= 2 * this.#measuredAtRanges) return;
    const where = sql`WHERE ${allOf([this.order.is(">=", key), this.order.is("<=", key)])}`;
    // The quicker of two, since the first may find the caches cold, or meet a busy moment.
    const time = async (): Promise<number> => (await this.#select(this.fingerprint.sum, where)).ms;
    this.#fixedMs = Math.min(await time(), await time());
    this.#measuredAtRanges = ranges.length;
  }

  #select(columns: Fragment, clauses: Fragment): Promise<Result> {
    const { host, relation, run } = this.query;
    return run(host.compile(relation.wrapped(clauses, {}, columns)));
  }
}
