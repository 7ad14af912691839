// Whether a write's arguments and answer name an event. They may hold secrets, so only digests of their values are kept.
//
// A value under one of the event's own column names speaks of that column alone. Any other may be of any column,
// since an app calls a comment's id `id`, and an upstream server gives it inside a sentence.
//
// Example: reply({ ticketId: 3 }) is answered with { id: 12 }. That names comment 12 on ticket 3 exactly. It names the
// item of comment 11 on ticket 3, and rules out anything on ticket 12.
import type { NewEvent } from "../feed/event.ts";
import { plainName } from "../feed/items.ts";
import { digest } from "../runtime/tokens.ts";
import type { EventKind } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import { idText } from "../source/ids.ts";

/** Only this many values are kept: an answer may go on for megabytes, and its ids are near its top. */
const MAX_MARKS = 200;

/** A value's name and its digest. The name is empty for a bare value, and for the answer's own `id`. */
export type Mark = [name: string, value: string];

export interface Likeness {
  /** The write's arguments or answer name the event's item. */
  namesItem: boolean;
  /** Its answer has the new row's id, as of a comment that it made. */
  isExact: boolean;
  /** It has a value of the event that is no id, such as the status that it set. */
  namesChange: boolean;
  /** Its answer has an id that is neither its arguments' nor the event's, so it has made something else. */
  madeOther: boolean;
  /** How many of the event's values it has. */
  score: number;
}

export function marksOf(value: unknown): Mark[] {
  const marks: Mark[] = [];
  const queue: [name: string, value: unknown][] = [["", value]];
  for (const [name, one] of queue) {
    const text = idText(one);
    if (text !== undefined) marks.push([name, markOf(text)]);
    else if (one instanceof Object)
      for (const [key, child] of Object.entries(one).slice(0, MAX_MARKS - queue.length))
        queue.push([Array.isArray(one) ? name : plainName(key === "id" ? name && `${name}Id` : key), child]);
  }
  return marks;
}

/** Undefined where the write names another item. */
export function likenessOf(
  kind: EventKind,
  event: NewEvent,
  asked: Mark[],
  answered: Mark[],
): Likeness | undefined {
  const key = keyOf(event);
  const values = { ...key, ...event.scope, ...event.data };
  const columns = Object.keys(values).filter((column) => idText(values[column]) !== undefined);
  const names = new Set(columns.map(plainName));
  const marked = new Map(columns.map((column) => [column, markOf(String(values[column]))]));
  const has = (marks: Mark[], column: string, speaksOfIt: (name: string) => boolean): boolean =>
    marks.some(
      ([name, value]) => value === marked.get(column) && (name === plainName(column) || speaksOfIt(name)),
    );

  const both = [...asked, ...answered];
  const isNamed = (column: string): boolean => has(both, column, (name) => !names.has(name));
  const isRuledOut = (column: string): boolean =>
    both.some(([name]) => name === plainName(column)) && !has(both, column, () => false);
  const isUnasked = ([, value]: Mark): boolean => !asked.some(([, other]) => other === value);
  const made = answered.filter(isUnasked);
  const madeIds = made.filter(([name]) => name === "");
  const isId = (column: string): boolean => column in key || /id$/i.test(column);

  const item = kind.itemColumns.filter((column) => marked.has(column));
  const rowIds = event.rowKey === null ? item : Object.keys(key);
  if ([...item, ...rowIds].some(isRuledOut)) return undefined;
  // A reading tool that we know only by name does not say which columns name its item.
  const namesItem =
    item.length > 0 ? item.every(isNamed) : columns.some((column) => isId(column) && isNamed(column));
  const isAddition =
    kind.detect?.mode !== "diff" || kind.detect.changes[String(event.data.change)] === "added";
  // Of a pushed event's ids, any may be its row's.
  const hasNewId =
    rowIds.some((column) => has(made, column, (name) => name === "")) ||
    (event.rowKey === null && columns.some((column) => isId(column) && has(madeIds, column, () => true)));
  const named = columns.filter(isNamed);
  return {
    namesItem,
    isExact: namesItem && isAddition && hasNewId,
    namesChange: named.some((column) => !isId(column) && !item.includes(column) && !(column in event.scope)),
    madeOther: madeIds.length > 0 && !columns.some((column) => has(madeIds, column, () => true)),
    score: named.length,
  };
}

function keyOf({ rowKey, keyedBy }: NewEvent): Row {
  const columns: string[] = JSON.parse(keyedBy);
  // A custom detector does not name its key's columns.
  return Object.fromEntries(
    JSON.parse(rowKey ?? "[]").map((value: string, i: number) => [columns[i] ?? i, value]),
  );
}

function markOf(text: string): string {
  return digest(text.trim().toLowerCase()).slice(0, 8);
}
