// Brings what an earlier release kept of an event type up to date, once, before anything else reads it. That takes
// the host's rows, so no migration of the store can do it. It records no event, and can be stopped and run again.
import { toJson } from "../../runtime/json.ts";
import type { Row } from "../../source/contract.ts";
import { isAfter, toCursor } from "../../source/cursor-values.ts";
import type { Cursor } from "../../source/detection.ts";
import { RowState } from "../snapshot.ts";
import { STEP } from "../step.ts";
import type { Sweep } from "../sweep.ts";
import {
  type Checkpoint,
  definitionOf,
  identityColumns,
  type RowDetection,
  type Window,
} from "./checkpoint.ts";
import { identifier, type Judge, rowKeyOf } from "./judge.ts";
import { pagesOf } from "./reader.ts";

/** Format 6 has no `layout`. Format 14 has the followed columns at its end, and a `window` until it has read a 6. */
type Released = Omit<Checkpoint, "baseline"> & { baseline?: unknown; marks?: { window?: Window } };

export async function upgrade(
  sweep: Sweep,
  detection: RowDetection,
  judge: Judge,
  saved: Released,
): Promise<void> {
  const { table, mode } = detection;
  const shape = await table?.describe();
  const isFormat6 = !saved.layout || saved.baseline === "upgrade";
  const [, layout, followed = "[]"] = /^(.*?\]\])(\[.*)$/.exec(saved.layout ?? "") ?? [];
  const baseline = (saved.baseline && saved.baseline !== "upgrade") || undefined;
  const upgraded = {
    ...saved,
    ...shape,
    layout: layout ?? shape?.layout,
    baseline,
    followed: JSON.parse(followed),
  };
  sweep.onWatching();
  if (saved.baseline === "afterEdit" && mode === "diff") await sweep.forgetAll();
  if (toJson(identityColumns(saved.definition)) === toJson(identityColumns(definitionOf(detection)))) {
    await respellKeys(sweep, detection);
    if (table && isFormat6) await fillIn(sweep, detection, judge, saved.marks?.window ?? saved);
  }
  if (table?.cursor && isFormat6 && mode === "append")
    Object.assign(upgraded, { baseline: undefined, marks: { newAfter: await table.cursor.last() } });
  await sweep.commit(() => {
    sweep.snapshot.saveCheckpoint(mode, upgraded);
    if (isFormat6 || baseline) sweep.snapshot.resetRanges();
  });
}

/** Writes the identities of the rows that were seen as today's columns mean them. A change of their types needs it too. */
export async function respellKeys(sweep: Sweep, detection: RowDetection): Promise<void> {
  const { snapshot } = sweep;
  const [columns, identityOf] = [identityColumns(definitionOf(detection)), identifier(detection)];
  const respelled = (key: string): string =>
    identityOf(Object.fromEntries(JSON.parse(key).map((part: unknown, at: number) => [columns[at], part])));
  for (
    let rows = snapshot.after("[", STEP);
    rows.length > 0;
    rows = snapshot.after(rows.at(-1)?.key ?? "", STEP)
  ) {
    const changed = rows.filter(
      ({ key }) => JSON.parse(key).length === columns.length && respelled(key) !== key,
    );
    sweep.pace.skip();
    if (changed.length === 0) await sweep.nextTurn();
    else await sweep.commit(() => changed.map(({ id, key }) => snapshot.rename(id, respelled(key))));
  }
}

// An append of format 6 knew only the rows in a window at its cursor's end, and a diff kept some values as text.
async function fillIn(sweep: Sweep, detection: RowDetection, judge: Judge, window: Window): Promise<void> {
  const { snapshot } = sweep;
  const { identityOf } = judge;
  const isInWindow = await windowTest(detection, window);
  for await (const { rows } of pagesOf(detection.read(undefined))) {
    await sweep.pause(rows.length);
    await sweep.commit(() => {
      for (const row of rows.filter((row) => rowKeyOf(detection, row))) {
        const [seen, value] = [snapshot.find(identityOf(row)), judge.valueOf(row)];
        const kept = { value, rangeId: RowState.missing, fingerprint: null, outcome: "unknown" } as const;
        if (seen && detection.mode === "diff")
          snapshot.update(seen.id, { ...kept, value: reread(seen.value, value) });
        else if (seen) snapshot.update(seen.id, kept);
        else if (!isInWindow(row)) snapshot.add(identityOf(row), kept);
      }
    });
    sweep.pace.skip();
  }
}

/** The release of format 6 ordered numbers and times by their meaning, even in a column of text, and left the rest to the database. */
async function windowTest(
  detection: RowDetection,
  { floor, oldThrough }: Window,
): Promise<(row: Row) => boolean> {
  const start = oldThrough ?? floor;
  if (detection.mode === "diff" || start === undefined) return () => true;
  const [identityOf, fromStart] = [identifier(detection), new Set<string>()];
  const isOrdinal = (cursor: Cursor): boolean => /^(-?\d+(\.\d+)?$|\d{4}-\d\d-\d\d)/.test(String(cursor));
  if (!isOrdinal(start))
    for await (const { rows } of pagesOf(detection.read(start)))
      for (const row of rows) fromStart.add(identityOf(row));
  return (row) => {
    const cursor = toCursor(row[detection.cursor ?? ""]);
    if (cursor === undefined || String(cursor) === String(oldThrough)) return false;
    return isOrdinal(start) ? !isAfter(start, cursor) : fromStart.has(identityOf(row));
  };
}

/** A diff's stored row, with today's reading of an array or an hstore that was text, and of JSON with rounded integers. */
function reread(stored: string, value: string): string {
  const [before, now]: [Row, Row] = [JSON.parse(stored), JSON.parse(value)];
  const rounded = (one: unknown) =>
    toJson(one).replace(/"(-?\d{16,})"/g, (_, digits) => String(Number(digits)));
  for (const [column, was] of Object.entries(before)) {
    const isObject = typeof now[column] === "object" && now[column] !== null;
    if (isObject && (typeof was === "string" || rounded(was) === rounded(now[column])))
      before[column] = now[column];
  }
  return toJson(before);
}
