// Which of an event's values may leave. It carries the ones that were recorded or leaves them out, and never swaps
// in later ones. Its ids always leave. For the rest, it matters who decides:
//
// - The app. A value leaves if the app's answer to this person holds it. One that was proven then and has changed
//   since leaves as long as the answer holds its successor, which shows that the field is still open to them.
// - A scope. All leave, unless the item can be opened to someone without moving and the yes came late. Then a value
//   leaves only if the row still has it. Where the app decides, that is also the rule for the link and `withItem`.
//
// Example: ticket 7 is scoped by its own id, and was recorded as "Layoffs" while the host could not say who may
// see it. By the time it can, the ticket is "Planning" and open to Bob. Bob's event has no title.
import { isDeepStrictEqual } from "node:util";
import { type Clock, isWithin, SECOND } from "../runtime/clock.ts";
import { valuesIn } from "../source/api/proof.ts";
import { type EventKind, scopeEntries } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import { keyColumns } from "../source/detection.ts";
import { idText } from "../source/ids.ts";
import { linkColumns } from "../source/link.ts";
import type { LoggedEvent } from "./event.ts";
import { InvalidRow, shapeEvent } from "./shape.ts";

const LATE_MS = 5 * SECOND;

/** Whether a yes that is given now is early enough to vouch for an event's values. */
export function isTimely({ foundAt, recordedAt }: LoggedEvent, clock: Clock): boolean {
  return isWithin(clock, foundAt ?? recordedAt, LATE_MS);
}

/** Whether an event holds values from before the change that it reports, for which no yes is early enough. */
function reportsRemoval({ detect }: EventKind, { data }: LoggedEvent): boolean {
  return detect?.mode === "diff" && detect.changes[String(data.change)] === "removed";
}

/** Whether an event can be opened to someone without moving: its scope is its own item's id, or the app decides. */
export function hangsOnRow(
  { scope, detect, confirmedBy, itemColumns }: EventKind,
  event: LoggedEvent,
): boolean {
  if (confirmedBy) return true;
  const columns = scopeEntries(scope).map(([, column]) => column);
  if (itemColumns.length > 0 && itemColumns.every((column) => columns.includes(column))) return true;
  if (!detect || event.rowKey === null) return false;
  if (detect.mode !== "custom") return keyColumns(detect).some((column) => columns.includes(column));
  // A custom detector gives its keys without their columns' names.
  return columns.some((column) => JSON.parse(event.rowKey as string).includes(event.scope[column]));
}

/** An event with no more than its ids and the fields that are `shown`. */
export function withOnly(kind: EventKind, event: LoggedEvent, shown: readonly string[] = []): LoggedEvent {
  const leftOut = provable(kind).filter((field) => !shown.includes(field));
  return leftOut.length > 0 || event.leftOut ? { ...event, leftOut } : event;
}

/** An event as filters may see it before anyone has been asked. What they do with it then gives no value away. */
export function withSureValues(kind: EventKind, event: LoggedEvent): LoggedEvent {
  return hangsOnRow(kind, event) ? withOnly(kind, event, kind.confirmedBy ? kind.withItem : []) : event;
}

/** An event with only the values that a yes vouches for by itself. */
export function withVouchedValues(
  kind: EventKind,
  event: LoggedEvent,
  yes: { isLate?: true; shown?: string[] },
): LoggedEvent {
  if (kind.confirmedBy) return withOnly(kind, event, yes.shown);
  return (yes.isLate || reportsRemoval(kind, event)) && hangsOnRow(kind, event)
    ? withOnly(kind, event)
    : event;
}

/** The fields whose recorded values a row still has. */
export function keptBy(kind: EventKind, event: LoggedEvent, row: Row | undefined): string[] {
  const present = valuesOf(kind, event, row);
  return provable(kind).filter((field) => isKept(kind, field, event.data, present));
}

interface Proof {
  /** The app's yes, and the row as it was read just before. */
  answer: unknown;
  row: Row | undefined;
  isTimely: boolean;
  /** What an earlier yes to the same person proved. */
  shownThen: readonly string[];
}

/** The fields that the app's yes lets leave. */
export function provenBy(
  kind: EventKind,
  event: LoggedEvent,
  { answer, row, isTimely, shownThen }: Proof,
): string[] {
  const holds = valuesIn(answer, Object.keys(kind.fields));
  const present = valuesOf(kind, event, row);
  const isEarly = isTimely && !reportsRemoval(kind, event);
  return provable(kind).filter((field) => {
    const wasShown = shownThen.includes(field);
    const goesWithItem = field === "url" || kind.withItem.includes(field);
    if (goesWithItem && (wasShown || isEarly || isKept(kind, field, event.data, present))) return true;
    if (field === "url") return false;
    return (
      holds(field, event.data[field]) || (wasShown && present !== undefined && holds(field, present[field]))
    );
  });
}

/** What may have to be left out: every field but the ids, and a link that is made of more than ids. */
function provable(kind: EventKind): string[] {
  const fields = Object.keys(kind.fields).filter((field) => !kind.ids.includes(field));
  return linkValues(kind).length > 0 ? [...fields, "url"] : fields;
}

function isKept(kind: EventKind, field: string, recorded: Row, present: Row | undefined): boolean {
  const isSame = (column: string): boolean =>
    isDeepStrictEqual(present?.[column], recorded[column]) ||
    idText(present?.[column]) === String(recorded[column]);
  return present !== undefined && (field === "url" ? linkValues(kind) : [field]).every(isSame);
}

function linkValues({ link = "", ids }: EventKind): string[] {
  return linkColumns(link).filter((column) => !ids.includes(column));
}

/** What the event would hold if it were made from this row. */
function valuesOf(kind: EventKind, event: LoggedEvent, row: Row | undefined): Row | undefined {
  const change = kind.detect?.mode === "diff" ? { change: event.data.change } : {};
  try {
    return row && JSON.parse(JSON.stringify(shapeEvent(kind, { ...row, ...change }).data));
  } catch (error) {
    if (error instanceof InvalidRow) return undefined;
    throw error;
  }
}
