/**
 * The comparison finds every difference between an event's query and Wakeline's snapshot of it. It is the truth:
 * nothing else has to be right for an event to be found.
 *
 * The snapshot is cut into ranges of a few hundred keys, each with a digest of its rows. Digests add up, so the
 * database checks many ranges with one sum, and narrows a sum that has moved down to its range. Only that one is
 * read. For each row whose fingerprint the snapshot lacks, a Judge says which events it makes: an append's
 * reports the keys that are new, and a diff's applies its rules. A row of the snapshot that was not read is missing.
 * Once every range is done, the missing rows have left (departures.ts). A source in code has no digests, so its one
 * range is read every time.
 *
 * A cursor is only a shortcut. After a commit, a look (detector.ts) reads the rows at the cursor's end and reports
 * them at once. The next comparison finds them known, and finds those that the cursor hid.
 *
 * A baseline is a comparison whose ranges are read for the first time. Their rows are taken in without events,
 * except for those that the cursor shows to have come after it began.
 *
 * What always holds:
 * - A row's events commit with its place in the snapshot, so a crash neither loses nor repeats one.
 * - A stored digest is that of exactly the rows stored in its range. It is summed from the rows as they were read,
 *   and is dropped in the first transaction that changes one of them.
 * - Order is the database's. Keys are only ever tested for meaning the same here.
 * - A comparison that fails removes nothing.
 *
 * Say that a million tickets are in 4,000 ranges, and draft 17 is published, far behind the cursor. The look finds
 * nothing. The comparison's first sum has moved, and four more lead to the range. It reads those 250 rows, and
 * ticket 17, which the snapshot lacks, is the one event.
 */
import type { KeyRange, Position } from "../../source/table.ts";
import { RowState, type Snapshot, type StoredRange } from "../snapshot.ts";
import { STEP } from "../step.ts";
import { Intake, type IntakeParts } from "./intake.ts";
import type { RowReader } from "./reader.ts";

type Range = KeyRange & { stored: StoredRange };

/** Brings every range up to date, and leaves the rows that are in none as missing. */
export async function compare(parts: IntakeParts, reader: RowReader): Promise<void> {
  const { sweep, detection } = parts;
  const { snapshot } = sweep;
  // The rows that looks have found count as missing, until this comparison meets them in a range.
  if (snapshot.rowsIn(RowState.unplaced).length > 0)
    await sweep.commit(() => snapshot.moveAll(RowState.unplaced, RowState.missing));
  const ranges = (await joinSparse(parts)).map((stored, at, all) => ({
    stored,
    from: stored.start ?? undefined,
    below: all[at + 1]?.start ?? undefined,
    rows: stored.rows,
    digest: stored.digest === null ? undefined : BigInt(stored.digest),
  }));
  for await (const moved of detection.table?.moved(ranges) ?? [ranges]) {
    await sweep.pause();
    for (const range of moved) await readRange(parts, reader, range);
  }
}

/** Reports the rows that have no key, once each. */
export async function checkUnkeyed(parts: IntakeParts): Promise<void> {
  const { sweep, detection } = parts;
  const intake = new Intake(parts, RowState.unkeyed, false);
  for await (const rows of detection.table?.unkeyed() ?? []) await intake.take({ rows });
  const unmet = intake.unmet();
  if (unmet.length > 0) await sweep.commit(() => miss(sweep.snapshot, unmet));
}

async function readRange(parts: IntakeParts, reader: RowReader, range: Range): Promise<void> {
  const { sweep, checkpoint, detection } = parts;
  const { snapshot } = sweep;
  const { stored } = range;
  const intake = new Intake(parts, stored.id, stored.isBaseline === 1 && checkpoint.baseline === true);
  let [rows, sum] = [0, 0n];
  const save = (): void => {
    snapshot.saveRange(intake.rangeId, detection.table && !intake.isUnsettled ? sum : undefined, rows);
    [rows, sum] = [0, 0n];
  };

  for await (const page of reader.read(range)) {
    await sweep.pause(page.rows.length);
    let summed = 0;
    const sumUpTo = (end: number): void => {
      for (; summed < end; summed++, rows++) sum += page.fingerprints?.[summed] ?? 0n;
    };
    await intake.take(page, (index) => {
      // The rows that have not come yet are missing for now. Those that are in a later range are put back there.
      if (intake.rangeId === stored.id) miss(snapshot, intake.unmet());
      sumUpTo(index);
      save();
      return snapshot.cutRange(intake.rangeId, page.cuts?.get(index) as Position, stored.isBaseline);
    });
    sumUpTo(page.rows.length);
    // Storing a baseline's rows puts no load on the host. Charging for it would make a baseline ten times as slow.
    if (stored.isBaseline) sweep.pace.skip();
  }
  const unmet = intake.unmet();
  // A source in code comes here at every sweep, and most have nothing to write.
  if (!detection.table && !stored.isBaseline && unmet.length === 0 && stored.rows === rows) return;
  await sweep.commit(() => {
    miss(snapshot, unmet);
    save();
  });
}

function miss(snapshot: Snapshot, ids: number[]): void {
  for (const id of ids) snapshot.move(id, RowState.missing);
}

/** Joins neighbouring ranges that have shrunk, or a table whose old rows are purged would keep every range that it ever had. */
async function joinSparse({ sweep, detection }: IntakeParts): Promise<StoredRange[]> {
  const ranges = sweep.snapshot.ranges();
  const groups: { ids: number[]; rows: number }[] = [];
  for (const { id, digest, rows: counted } of ranges) {
    // A range that has not been read to its end may hold any number of rows.
    const rows = digest === null ? Number.POSITIVE_INFINITY : counted;
    const last = groups.at(-1);
    if (last && last.ids.length < STEP && last.rows + rows <= (detection.table?.rangeRows ?? 0))
      Object.assign(last, { ids: [...last.ids, id], rows: last.rows + rows });
    else groups.push({ ids: [id], rows });
  }
  for (const { ids } of groups) if (ids.length > 1) await sweep.commit(() => sweep.snapshot.joinRanges(ids));
  return groups.length < ranges.length ? sweep.snapshot.ranges() : ranges;
}
