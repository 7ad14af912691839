import { toJson } from "../../runtime/json.ts";
import { type EventKind, routingColumns, scopeEntries } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import { type ChangeRule, type DiffDetection, type FieldRule, keyColumns } from "../../source/detection.ts";
import { idText } from "../../source/ids.ts";
import { flatJson, identifier, type Judge, meaningOf } from "./judge.ts";

/** A diff makes one event for each of its rules that a row's difference matches. */
export function diffJudge(kind: EventKind, detection: DiffDetection): Judge {
  const { since, changes } = detection;
  const ruled = Object.values(changes).flatMap((rule) => (typeof rule === "string" ? [] : rule.field));
  const fields = Object.keys(kind.fields).filter((field) => field !== "change");
  const columns = [
    ...new Set([
      ...fields,
      ...routingColumns(kind),
      ...ruled,
      ...keyColumns(detection),
      ...(since ? [since] : []),
    ]),
  ];
  const meant = (row: Row, column: string): string | null =>
    textOf(meaningOf(detection, column, row[column]));
  const scopeColumns = scopeEntries(kind.scope).map(([, column]) => column);
  const eventsWhere = (matches: (rule: ChangeRule) => boolean): Row[] =>
    Object.entries(changes).flatMap(([change, rule]) => (matches(rule) ? { change } : []));

  function isAmong(row: Row, field: string, wanted: FieldRule["to"]): boolean {
    const spellings = [row[field], detection.convert?.(row)[field]];
    const isWanted = (one: unknown): boolean =>
      meant(row, field) === meant({ [field]: one }, field) || spellings.some((value) => isValue(value, one));
    return [wanted].flat().some(isWanted);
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
    followed: columns,
    identityOf: identifier(detection),
    valueOf(row) {
      const kept: Row = {};
      for (const column of columns) kept[column] = row[column] ?? null;
      return flatJson(kept);
    },
    judge({ value, before: stored, hadLeft, witnessed }) {
      const after: Row = JSON.parse(value);
      if (stored === undefined)
        return { events: onArrival(after), hasMoved: false, replaces: false, isChanged: true };
      const [before, ...views] = [stored, ...witnessed].map((text): Row => JSON.parse(text)) as [
        Row,
        ...Row[],
      ];
      // A column that the snapshot did not follow until now has no earlier value to differ from.
      const differsIn = (row: Row, column: string): boolean =>
        column in before && meant(before, column) !== meant(row, column);
      const differs = (column: string): boolean => [after, ...views].every((row) => differsIn(row, column));
      const events = eventsWhere(
        (rule) => typeof rule !== "string" && differs(rule.field) && isMatch(rule, before, after),
      );
      const isChanged = events.length > 0 || columns.some(differs);
      // Without `since`, a row that came back counts as a new one if it differs in a way that no rule explains.
      const replaces =
        since && (before[since] ?? null) !== null && after[since] !== null
          ? differs(since)
          : hadLeft && events.length === 0 && isChanged;
      const hasMoved = scopeColumns.some((column) => differsIn(after, column));
      return { events: replaces ? onArrival(after) : events, hasMoved, replaces, isChanged };
    },
    onRemoval: eventsWhere((rule) => rule === "removed"),
  };
}

function textOf(value: unknown): string | null {
  if (typeof value === "boolean") return String(Number(value));
  return value === null ? null : (idText(value) ?? toJson(inKeyOrder(value)));
}

function inKeyOrder(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(inKeyOrder);
  return Object.fromEntries(
    Object.entries(value)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, one]) => [key, inKeyOrder(one)]),
  );
}

// A rule's `true` also matches a 1, and its 10 a decimal column's "10.00".
function isValue(value: unknown, wanted: unknown): boolean {
  if (value === undefined) return false;
  if (typeof wanted === "number" && typeof value === "string")
    return value !== "" && Number(value) === wanted;
  return textOf(value) === textOf(wanted);
}
