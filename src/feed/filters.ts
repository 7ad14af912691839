// What a watch asks of an event's values: its type's own filters, those under `except`, and the words of `text`.
//
// A value that is left out for this reader passes every test. So a filter neither loses the event nor, by what it
// lets through, gives that value away.
//
// Example: a watch has { "text": "layoffs" }. A ticket whose title the app hides from its reader arrives without a
// title, whatever that was. One whose title is shown arrives only if a field holds the word.
import type { EventKind } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import { idText } from "../source/ids.ts";
import type { LoggedEvent } from "./event.ts";

export interface Filters {
  kind: EventKind;
  /** Payload field → the values wanted, as text. */
  filters: Map<string, Set<string>>;
  /** Payload field → the values not wanted. */
  except: Map<string, Set<string>>;
  /** Each must be somewhere in the event's text. They are in lower case. */
  words: string[];
}

/** Every watch searches the same events. */
const searchable = new WeakMap<Row, string>();

export function hasFilters({ filters, except, words }: Filters): boolean {
  return filters.size + except.size + words.length > 0;
}

export function passesFilters(watch: Filters, event: LoggedEvent): boolean {
  for (const [field, wanted] of watch.filters) if (hasValue(event, field, wanted) === false) return false;
  for (const [field, unwanted] of watch.except) if (hasValue(event, field, unwanted)) return false;
  return mayHoldWords(watch, event);
}

/** Undefined where the field is left out. */
export function hasValue(event: LoggedEvent, field: string, values: Set<string>): boolean | undefined {
  if (event.leftOut?.includes(field)) return undefined;
  const value = idText(event.data[field]);
  return value !== undefined && values.has(value);
}

export function mayHoldWords({ kind, words }: Filters, { data, leftOut, foundAt }: LoggedEvent): boolean {
  if (words.length === 0 || leftOut?.some((field) => kind.textFields.includes(field))) return true;
  // The event at the end of a window also stands for earlier changes, whose text it does not have.
  if (kind.coalesce && foundAt != null) return true;
  const text =
    searchable.get(data) ?? caseless(kind.textFields.flatMap((field) => textIn(data[field])).join(" "));
  searchable.set(data, text);
  return words.every((word) => text.includes(word));
}

export function wordsIn(text: string): string[] {
  return [...new Set(caseless(text).match(/\S+/g))];
}

function textIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return value instanceof Object ? Object.values(value).flatMap(textIn) : [];
}

// By way of upper case, ß meets ss. Greek writes its sigma differently at the end of a word.
function caseless(text: string): string {
  return text.normalize("NFKC").toUpperCase().toLowerCase().replaceAll("ς", "σ");
}
