/**
 * The comparison finds every difference between an event's query and Wakeline's snapshot of it. It is the truth:
 * nothing else has to be right for an event to be found.
 *
 * The snapshot is cut into ranges of a few thousand keys, each with a digest of its rows. The database digests the
 * same ranges, and only one whose digest has moved is read. Its rows are held against the snapshot's, and a Judge
 * says which events each difference makes: an append's reports the keys that are new, and a diff's applies its
 * rules. A row of the snapshot that was not read is missing. Once every range is done, the missing rows have left
 * (departures.ts). A source in code has no digests, so its one range is read every time.
 *
 * A cursor is only a shortcut. After a commit, a look (detector.ts) reads the rows at the cursor's end and reports
 * the new ones at once. The next comparison finds them known, and finds those that the cursor hid.
 *
 * A baseline is a comparison whose ranges are read for the first time. Their rows are taken in without events,
 * except for those that the cursor shows to have come after it began.
 *
 * What always holds:
 * - A row's events commit with its place in the snapshot, so a crash neither loses nor repeats one.
 * - A stored digest is that of exactly the rows stored in its range. It is summed from the rows as they were read,
 *   and is dropped in the first transaction that changes one of them.
 * - Order is the database's. Keys are only ever tested for being the same text here.
 * - A comparison that fails removes nothing.
 *
 * Say that a million tickets are in 230 ranges, and draft 17 is published, far behind the cursor. The look finds
 * nothing. The comparison gets 230 digests, of which the first has moved. It reads those 4,000 rows, and ticket 17,
 * which the snapshot lacks, is the one event.
 */
import type { KeyRange, Position } from "../../source/table.ts";
import { RowState, type StoredRange } from "../snapshot.ts";
import { STEP } from "../sweep.ts";
import type { Baseline } from "./checkpoint.ts";
import { Intake, type IntakeParts } from "./intake.ts";
import type { RowReader } from "./reader.ts";

/** A range is cut after the page that takes it past this size. Smaller ones need more statements, and larger ones longer to read. */
const RANGE_ROWS = 3500;
const RANGE_BYTES = 4_000_000;
/** Neighbours with fewer rows than this between them are joined. */
const SPARSE_ROWS = 200;

export class Comparison {
  constructor(
    private readonly parts: IntakeParts,
    private readonly reader: RowReader,
    private readonly baseline: Baseline | undefined,
  ) {}

  /** Brings every range up to date, and leaves the rows that are in none as missing. */
  async run(): Promise<void> {
    const { sweep } = this.parts;
    const { snapshot } = sweep;
    // What looks have found so far is in some range by the end, or has left again.
    if (snapshot.idsIn(RowState.unplaced, 0, 1).length > 0)
      await sweep.commit(() => snapshot.moveAll(RowState.unplaced, RowState.missing));
    const stored = await this.#joinSparse();
    const ranges = stored.map(({ start, rows, digest }, at) => ({
      from: start ?? undefined,
      below: stored[at + 1]?.start ?? undefined,
      rows,
      digest: BigInt(digest ?? 0),
    }));

    // A range without a digest is read in any case, and in a baseline it may be the whole table.
    for (let at = 0; at < stored.length; at++) {
      const end = stored.findIndex(({ digest }, index) => index >= at && digest === null);
      const digested = ranges.slice(at, end < 0 ? undefined : end);
      for await (const digest of this.reader.digests(digested)) {
        await sweep.pause();
        if (String(digest) !== stored[at]?.digest)
          await this.#read(stored[at] as StoredRange, ranges[at] as KeyRange);
        at++;
      }
      if (at === end) await this.#read(stored[at] as StoredRange, ranges[at] as KeyRange);
    }
  }

  /** Reports the rows that have no key, once each. */
  async checkUnkeyed(): Promise<void> {
    const intake = new Intake(this.parts, RowState.unkeyed, undefined);
    for await (const rows of this.reader.unkeyed()) await intake.take({ rows });
    await this.#moveUnmet(intake, RowState.unkeyed, RowState.missing);
  }

  async #read(stored: StoredRange, range: KeyRange): Promise<void> {
    const { sweep } = this.parts;
    const { snapshot } = sweep;
    const baseline = stored.isBaseline ? this.baseline : undefined;
    const begin = (id: number) => ({
      id,
      intake: new Intake(this.parts, id, baseline),
      rows: 0,
      bytes: 0,
      sum: 0n,
    });
    let part = begin(stored.id);
    let hasDigests = false;
    const digest = () =>
      hasDigests && !part.intake.isUnsettled ? String(BigInt.asUintN(64, part.sum)) : null;

    const cutAt = async (start: Position): Promise<number> => {
      // The rows that have not come yet are missing for now. Those that are in the next range are put back there.
      await this.#moveUnmet(part.intake, part.id, RowState.missing);
      return sweep.commit(() => {
        snapshot.saveRange(part.id, digest(), part.rows);
        return snapshot.cutRange(part.id, start, baseline !== undefined);
      });
    };

    for await (const page of this.reader.read(range)) {
      await sweep.pause(page.rows.length);
      await part.intake.take(page);
      if (baseline) sweep.forgiveOwnTime();
      hasDigests = page.digest !== undefined;
      part.sum += page.digest ?? 0n;
      part.rows += page.rows.length;
      part.bytes += page.bytes ?? 0;
      if (page.next !== undefined && (part.rows >= RANGE_ROWS || part.bytes >= RANGE_BYTES))
        part = begin(await cutAt(page.next));
    }
    await this.#moveUnmet(part.intake, part.id, RowState.missing);
    // A source in code comes here at every sweep, and most have nothing to write.
    const isAsStored =
      !hasDigests && !stored.isBaseline && stored.digest === null && stored.rows === part.rows;
    if (!isAsStored) await sweep.commit(() => snapshot.saveRange(part.id, digest(), part.rows));
  }

  async #moveUnmet({ met }: Intake, rangeId: number, to: number): Promise<void> {
    const { sweep } = this.parts;
    const { snapshot } = sweep;
    for (
      let ids = snapshot.idsIn(rangeId, 0, STEP);
      ids.length > 0;
      ids = snapshot.idsIn(rangeId, ids.at(-1) ?? 0, STEP)
    ) {
      const unmet = ids.filter((id) => !met.has(id));
      if (unmet.length === 0) await sweep.nextTurn();
      else
        await sweep.commit(() => {
          snapshot.doubtRange(rangeId);
          for (const id of unmet) snapshot.move(id, to);
        });
    }
  }

  // Otherwise a table whose old rows are purged would keep all the ranges that it ever had.
  async #joinSparse(): Promise<StoredRange[]> {
    const { sweep } = this.parts;
    const joined: StoredRange[] = [];
    for (const range of sweep.snapshot.ranges()) {
      const last = joined.at(-1);
      // A range that was cut off and has not been read yet may hold any number of rows.
      const isSparse =
        last && range.digest !== null && !last.isBaseline && last.rows + range.rows < SPARSE_ROWS;
      if (isSparse) {
        await sweep.commit(() => sweep.snapshot.joinRanges(last, range));
        Object.assign(last, { digest: null, rows: last.rows + range.rows });
      } else joined.push(range);
    }
    return joined;
  }
}
