/**
 * Has the database digest key ranges, in as few statements as keeps each of them short.
 *
 * Digests add up, and most ranges have not changed. So neighbours are first summed together, which costs little
 * more than scanning them. Only if that is not the sum of their known digests are they digested one by one.
 *
 * Where no index serves the ranges, as for an unindexed key or a window function, every statement runs the whole
 * query. Summing first would run it twice, so there one statement digests very many ranges, one by one. Plans tell
 * the two cases apart differently on each database, so it is measured: by the time to digest a single key.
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
/** A sum is to take this long, besides three times what any statement costs. */
const SUM_MS = 10;
/** SQLite sorts the rows of a statement that digests several ranges, and a host with a rollback journal waits meanwhile. */
const MOST_RANGES = { sqlite: 36, postgres: 256, mysql: 256 };

export class Digester {
  /** What a statement costs however few rows it covers. */
  #fixedMs = 0;
  #measuredAtRanges = 0;
  #rangesPerSum = 1;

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
    const most = MOST_RANGES[this.query.host.dialect];
    for (let at = 0; at < ranges.length; ) {
      const group = ranges.slice(at, at + (this.isCostly ? most : Math.min(this.#rangesPerSum, most)));
      yield* await (this.isCostly ? this.#ofEach(group) : this.#bySum(group));
      at += group.length;
    }
  }

  async #bySum(group: DigestedRange[]): Promise<bigint[]> {
    const { digests, ms } = await this.#digestsOf(group, []);
    const fitting = Math.floor((group.length * (SUM_MS + 3 * this.#fixedMs)) / ms) || 1;
    // It grows by at most half, since the next ranges may hold far wider rows.
    this.#rangesPerSum = Math.min(fitting, Math.ceil(1.5 * this.#rangesPerSum));

    if (group.length === 1) return digests;
    const known = group.map(({ digest }) => digest);
    const knownSum = known.reduce((total, digest) => total + digest);
    return digests[0] === BigInt.asUintN(64, knownSum) ? known : this.#ofEach(group);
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
    // The quickest of a few, since the first may have to open a connection, or meet a busy moment.
    let least = Number.POSITIVE_INFINITY;
    for (let tries = 0; tries < (least > COSTLY_STATEMENT_MS ? 2 : 3); tries++)
      least = Math.min(least, (await this.#select(this.fingerprint.sum, where)).ms);
    this.#fixedMs = least;
    this.#measuredAtRanges = ranges.length;
  }

  #select(columns: Fragment, clauses: Fragment): Promise<Result> {
    const { host, relation, run } = this.query;
    return run(host.compile(relation.wrapped(clauses, {}, columns)));
  }
}
