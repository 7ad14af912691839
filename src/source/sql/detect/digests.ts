/**
 * Has the database say which key ranges have moved, in as few statements as keeps each of them short.
 *
 * Where an index serves the ranges, a statement costs little besides its rows. Digests add up, and most have not
 * changed, so many neighbours are summed together. A sum that is not that of their known digests is halved until
 * it is one range's: the first half is summed, and the second is what remains. A server is a round trip away, so
 * it digests the last few dozen one by one in a single statement, and goes on that way while it finds changes.
 *
 * Where no index does, as for an unindexed key or a window function, every statement runs the whole query. Then one
 * digests many ranges, one by one, and ranges are larger. Plans tell the cases apart differently on each database,
 * so it is measured: by the time to digest a single key.
 */
import { sql } from "kysely";
import type { KeyRange, Position } from "../../table.ts";
import type { Fragment } from "../host.ts";
import type { Relation } from "../relation.ts";
import type { Fingerprint } from "./fingerprint.ts";
import type { Order } from "./order.ts";

/** A statement that takes longer than this for a single key is taken to run the whole query. */
const COSTLY_STATEMENT_MS = 20;
const MEASURING_MS = 400;
/** A statement digests at least this many rows for each millisecond of its fixed cost. */
const LEAST_ROWS = 4000;
/** SQLite sorts the rows of a statement with several ranges, and a host with a rollback journal waits meanwhile. */
const MOST_ROWS = { sqlite: 150_000, postgres: 2_000_000, mysql: 1_000_000 };
const MOST_RANGES = 256;
/** How many ranges a server digests one by one, in place of halving further. */
const SERVER_RANGES = 64;
/** The next sum covers twice as many rows if the last took less than this plus twice the fixed cost. */
const QUICK_SUM_MS = 10;

export class Digester {
  /** What a statement costs however few rows it covers. */
  #fixedMs = 0;
  #measuredAtRanges = 0;

  constructor(
    private readonly relation: Relation,
    private readonly order: Order,
    private readonly fingerprint: Fingerprint,
  ) {}

  /** Whether a statement costs much the same for a few rows as for many. */
  get isCostly(): boolean {
    return this.#fixedMs > COSTLY_STATEMENT_MS;
  }

  async *moved<Range extends KeyRange>(ranges: Range[]): AsyncIterable<Range[]> {
    await this.#measure(ranges);
    const least = Math.min(LEAST_ROWS * Math.max(1, this.#fixedMs), MOST_ROWS[this.relation.host.dialect]);
    let isBusy = false;
    for (let at = 0, room = least; at < ranges.length; ) {
      const group: Range[] = groupAt(ranges, at, room, isBusy ? SERVER_RANGES : MOST_RANGES);
      at += group.length;
      if (group[0]?.digest === undefined) yield group;
      else if (this.isCostly || isBusy) {
        const moved: Range[] = await this.#oneByOne(group);
        isBusy &&= moved.length > 0;
        yield moved;
      } else {
        const { digests, ms } = await this.#digestsOf(group, []);
        const [sum = 0n] = digests;
        room =
          ms < QUICK_SUM_MS + 2 * this.#fixedMs ? Math.min(2 * room, 16 * least) : Math.max(room / 2, least);
        isBusy = this.#isServer && !isSumOf(group, sum);
        yield* this.#narrow(group, sum);
      }
    }
  }

  get #isServer(): boolean {
    return this.relation.host.dialect !== "sqlite";
  }

  async *#narrow<Range extends KeyRange>(group: Range[], sum: bigint): AsyncIterable<Range[]> {
    if (isSumOf(group, sum)) return yield [];
    if (group.length === 1) return yield group;
    if (this.#isServer && group.length <= SERVER_RANGES) return yield await this.#oneByOne(group);
    const half = group.slice(0, group.length >> 1);
    const [ofHalf = 0n] = (await this.#digestsOf(half, [])).digests;
    yield* this.#narrow(half, ofHalf);
    yield* this.#narrow(group.slice(half.length), sum - ofHalf);
  }

  async #oneByOne<Range extends KeyRange>(group: Range[]): Promise<Range[]> {
    const starts = group.slice(1).map(({ from }) => from as Position);
    const { digests } = await this.#digestsOf(group, starts);
    return group.filter(({ digest }, index) => digest !== digests[index]);
  }

  /** Cuts a group's keys at these positions, and digests each part. */
  async #digestsOf(group: KeyRange[], cuts: Position[]): Promise<{ digests: bigint[]; ms: number }> {
    const digests = Array.from({ length: cuts.length + 1 }, () => 0n);
    let ms = 0;
    const columns = sql`${this.#partNumber(cuts, 0)} AS n, ${this.fingerprint.sum} AS digest`;
    const grouping = cuts.length > 0 ? sql`GROUP BY 1` : sql``;
    for await (const slice of this.order.slices({ from: group[0]?.from, below: group.at(-1)?.below })) {
      const result = await this.relation.sweep(columns, sql`WHERE ${this.order.where(slice)} ${grouping}`);
      ms += result.ms;
      this.#fixedMs = Math.min(this.#fixedMs, result.ms);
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

  async #measure(ranges: KeyRange[]): Promise<void> {
    const key = ranges.at(-1)?.from;
    if (key === undefined || ranges.length <= 2 * this.#measuredAtRanges) return;
    const where = sql`WHERE ${this.order.is(">=", key)} AND ${this.order.is("<=", key)}`;
    // Only the quickest of several runs counts. A busy machine, or a cold cache, must not pass for a missing index.
    const times: number[] = [];
    do times.push((await this.relation.sweep(this.fingerprint.sum, where)).ms);
    while (
      times.length < 2 ||
      (Math.min(...times) > QUICK_SUM_MS && times.length * Math.min(...times) < MEASURING_MS)
    );
    this.#fixedMs = Math.min(...times);
    this.#measuredAtRanges = ranges.length;
  }
}

/** The ranges from `at` on that one statement digests. A range without a digest is a group by itself. */
function groupAt<Range extends KeyRange>(ranges: Range[], at: number, room: number, most: number): Range[] {
  const group: Range[] = [];
  for (const range of ranges.slice(at, at + most)) {
    room -= range.rows;
    if (group.length > 0 && (room < 0 || range.digest === undefined)) break;
    group.push(range);
    if (range.digest === undefined) break;
  }
  return group;
}

function isSumOf(group: KeyRange[], sum: bigint): boolean {
  const known = group.reduce((total, { digest = 0n }) => total + digest, 0n);
  return BigInt.asUintN(64, sum - known) === 0n;
}
