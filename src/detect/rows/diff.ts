import { toJson } from "../../runtime/json.ts";
import { type EventKind, routingColumns, scopeEntries } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import type { ChangeRule, DiffDetection, FieldRule } from "../../source/detection.ts";
import { idText } from "../../source/ids.ts";
import { flatJson, type Judge } from "./judge.ts";
import { isRespelled } from "./upgrade.ts";

/** The columns of which a diff keeps the values: those that an event needs, and those that its rules name. */
export function followedColumns(kind: EventKind, { changes }: DiffDetection): string[] {
  return [
    ...new Set([
      ...Object.keys(kind.fields).filter((field) => field !== "change"),
      ...routingColumns(kind),
      ...Object.values(changes).flatMap((rule) => (typeof rule === "string" ? [] : [rule.field])),
    ]),
  ];
}

/** A diff makes one event for each of its rules that a row's difference matches. */
export function diffJudge(kind: EventKind, detection: DiffDetection): Judge {
  const columns = followedColumns(kind, detection);
  const scopeColumns = scopeEntries(kind.scope).map(([, column]) => column);
  const eventsWhere = (matches: (rule: ChangeRule) => boolean): Row[] =>
    Object.entries(detection.changes).flatMap(([change, rule]) => (matches(rule) ? { change } : []));

  function isAmong(row: Row, field: string, wanted: FieldRule["to"]): boolean {
    const spellings = [row[field], detection.convert?.(row)[field]];
    return [wanted].flat().some((one) => spellings.some((value) => isValue(value, one)));
  }

  // A list names one state, so a change within it neither enters nor leaves that state.
  function isMatch({ field, from, to }: FieldRule, before: Row, after: Row): boolean {
    const hasLeft =
      from === undefined ? to === undefined || !isAmong(before, field, to) : isAmong(before, field, from);
    const hasCome =
      to === undefined ? from === undefined || !isAmong(after, field, from) : isAmong(after, field, to);
    return hasLeft && hasCome;
  }

  function onArrival(row: Row): Row[] {
    return eventsWhere((rule) => {
      if (typeof rule === "string") return rule === "added";
      if (!rule.orAdded) return false;
      return rule.to === undefined ? row[rule.field] !== null : isAmong(row, rule.field, rule.to);
    });
  }

  return {
    identityOf: (_row, key) => JSON.stringify(key),
    valueOf(row) {
      const kept: Row = {};
      for (const column of columns) kept[column] = row[column] ?? null;
      return flatJson(kept);
    },
    judge({ value, before: stored, hadLeft, baseline }) {
      const isSilent = baseline === "first" || baseline === "afterEdit";
      if (stored === undefined)
        return { events: isSilent ? [] : onArrival(JSON.parse(value)), hasMoved: false };
      const [before, after]: [Row, Row] = [JSON.parse(stored), JSON.parse(value)];
      // A column that the snapshot did not follow until now has no past to differ from.
      const differs = (column: string): boolean =>
        column in before &&
        column in after &&
        textOf(before[column]) !== textOf(after[column]) &&
        !(baseline === "upgrade" && isRespelled(before[column], after[column]));
      const hasMoved = scopeColumns.some(differs);
      if (baseline === "afterEdit") return { events: [], hasMoved };
      const events = eventsWhere(
        (rule) => typeof rule !== "string" && differs(rule.field) && isMatch(rule, before, after),
      );
      // Where no rule explains how a row that came back differs, its key was given to another row.
      const replaces = hadLeft && events.length === 0 && columns.some(differs);
      return { events: replaces ? onArrival(after) : events, hasMoved, replaces };
    },
    onRemoval: eventsWhere((rule) => rule === "removed"),
  };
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
