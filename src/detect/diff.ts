import { toJson } from "../runtime/json.ts";
import { routingColumns, scopeEntries } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import type { ChangeRule, DiffDetection } from "../source/detection.ts";
import { idText } from "../source/ids.ts";
import { Comparison } from "./comparison.ts";
import { type Definition, definitionOf, finishEarlier } from "./edit.ts";
import type { Sweep } from "./sweep.ts";

interface Checkpoint {
  definition: Definition;
  /** Set until a baseline is complete. In the first one, a row that was already recorded can still change. */
  baseline?: "first" | "afterEdit";
}

/** Compares all of the host's rows with the snapshot, and records an event for each rule that matches. */
export async function sweepDiff(sweep: Sweep, detection: DiffDetection): Promise<void> {
  const { memory, logger, kind } = sweep.parts;
  const definition = definitionOf(detection);
  const save = (checkpoint: Checkpoint) => sweep.commit(() => memory.saveCheckpoint("diff", checkpoint));
  const saved = memory.checkpoint<Checkpoint>("diff");
  let baseline = saved?.baseline;

  if (!saved) {
    await sweep.forgetAll();
    baseline = "first";
    await save({ definition, baseline });
  } else if (toJson(saved.definition) !== toJson(definition)) {
    // An edit that does not even run must leave the snapshot as it is.
    const tryEdited = () => sweep.peek(detection.read());
    await tryEdited();
    await finishEarlier(sweep, detection, saved.definition, {
      lastSweep: (earlier) => compare(sweep, earlier, saved.baseline),
      tryEdited,
    });
    baseline = "afterEdit";
    await save({ definition, baseline });
  }

  const rows = await compare(sweep, detection, baseline);
  if (!baseline) return;
  await save({ definition });
  logger.info({ event: kind.name, rows }, "baseline recorded");
}

async function compare(sweep: Sweep, detection: DiffDetection, baseline: Checkpoint["baseline"]) {
  const { kind } = sweep.parts;
  const rules = Object.entries(detection.changes);
  const scopeColumns = scopeEntries(kind.scope).map(([, column]) => column);
  const columns = [
    ...new Set([
      ...Object.keys(kind.fields).filter((field) => field !== "change"),
      ...routingColumns(kind),
      ...rules.flatMap(([, rule]) => (typeof rule === "string" ? [] : [rule.field])),
    ]),
  ];
  const eventsWhere = (matches: (rule: ChangeRule) => boolean): Row[] =>
    rules.filter(([, rule]) => matches(rule)).map(([change]) => ({ change }));
  const added = eventsWhere((rule) => !baseline && rule === "added");
  const removed = eventsWhere((rule) => !baseline && rule === "removed");

  const comparison = new Comparison(sweep, detection, {
    identify: (row, key) => ({ key: JSON.stringify(key), value: snapshotOf(row, columns) }),
    judge(row, snapshot) {
      if (snapshot === undefined) return { events: added };
      const before: Row = JSON.parse(snapshot);
      const after: Row = JSON.parse(snapshotOf(row, columns));
      // A column that the snapshot did not follow until now has no past to differ from.
      const differs = (column: string) =>
        column in before && column in after && textOf(before[column]) !== textOf(after[column]);
      const is = (side: Row, field: string, wanted: unknown) =>
        wanted === undefined ||
        isValue(side[field], wanted) ||
        isValue(detection.convert?.(side)[field], wanted);
      const fires = (rule: ChangeRule) =>
        typeof rule !== "string" &&
        differs(rule.field) &&
        is(before, rule.field, rule.from) &&
        is(after, rule.field, rule.to);
      return {
        events: baseline === "afterEdit" ? [] : eventsWhere(fires),
        moved: scopeColumns.some(differs),
      };
    },
  });

  let count = 0;
  for await (const rows of sweep.steps(detection.read())) {
    await comparison.take(rows);
    count += rows.length;
  }
  await comparison.dropAbsent(({ key, value }) => ({
    row: JSON.parse(value),
    key: JSON.parse(key),
    events: removed,
  }));
  return count;
}

function snapshotOf(row: Row, columns: string[]): string {
  const kept: Row = {};
  let isPlain = true;
  for (const column of columns) {
    const value = row[column] ?? null;
    kept[column] = value;
    if (typeof value === "bigint" || (typeof value === "object" && value !== null)) isPlain = false;
  }
  // A replacer triples the cost, and this runs for every row of every sweep.
  return isPlain ? JSON.stringify(kept) : toJson(kept);
}

function textOf(value: unknown): string | null {
  if (typeof value === "boolean") return String(Number(value));
  return value === null ? null : (idText(value) ?? toJson(value));
}

// A rule's `true` also matches a 1, and its 10 a decimal column's "10.00".
function isValue(value: unknown, wanted: unknown): boolean {
  if (value === undefined) return false;
  if (typeof wanted === "number" && typeof value === "string")
    return value !== "" && Number(value) === wanted;
  return textOf(value) === textOf(wanted);
}
