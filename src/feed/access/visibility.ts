// The "now" half of the access rule: whether a person may see an event's row as things stand.
//
// They must hold the scope that the event was recorded in, and the scope that its row is in now, or was last seen
// in if it is gone. Where access hangs on the row itself, a yes from long after the recording says nothing about
// the values that the row had then. Such an event is given the row's present values instead.
//
// Example: ticket 7 is scoped by its own id, and was recorded as "Layoffs" while the host could not say who may
// see it. By the time it can, the ticket is "Planning" and open to Bob. Bob's event says "Planning".
import { type EventKind, scopeEntries } from "../../source/catalog.ts";
import type { Row, Subject } from "../../source/contract.ts";
import { keyColumns } from "../../source/detection.ts";
import type { LoggedEvent } from "../event.ts";
import { InvalidRow, shapeEvent } from "../shape.ts";
import type { Access } from "./access.ts";
import { type AccessCheck, needsOfScope, recordedNeeds } from "./check.ts";
import type { Reader } from "./readers.ts";

/** An event that a reader could see when it was recorded, and whether that yes vouches for its values. */
export interface Candidate {
  event: LoggedEvent;
  isVouchedFor: boolean;
  /** Set where the answer that is about to come will also be this reader's "then". */
  firstAskedFor?: Reader;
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
  if (detect.mode !== "custom")
    return [...keyColumns(detect), ...JSON.parse(event.keyedBy)].some((column) => columns.includes(column));
  // A custom detector gives its keys without their columns' names.
  return columns.some((column) => JSON.parse(event.rowKey as string).includes(event.scope[column]));
}

/** Whether an event holds values from before the change that it reports, for which no answer is early enough. */
export function reportsRemoval({ detect }: EventKind, { data }: LoggedEvent): boolean {
  return detect?.mode === "diff" && detect.changes[String(data.change)] === "removed";
}

/**
 * The candidates that a subject may see now, each as it is to be sent. The questions are asked before and after
 * the rows are read, and the check that gave the last answers is returned with them.
 */
export async function keepVisible(
  access: Access,
  check: AccessCheck,
  subject: Subject,
  kind: EventKind,
  candidates: Candidate[],
): Promise<{ visible: Candidate[]; latest: AccessCheck }> {
  const held = await check.keepHeld(subject, candidates, ({ event }) => recordedNeeds(kind, event));
  // Values that are to be sent must be read between the two answers, so they come from no shared round.
  const isRereading = held.some(({ isVouchedFor }) => !isVouchedFor);
  if (held.length === 0 || (kind.scope === "everyone" && !isRereading))
    return { visible: held, latest: check };

  const presentOf = await (isRereading ? access.newCheck() : check).presentRows(
    kind,
    held.map(({ event }) => event),
  );

  const hasReadRows = held.some(({ event }) => presentOf(event));
  const latest = isRereading || (hasReadRows && access.isStale(check)) ? access.newCheck() : check;
  const stillHeld = await latest.keepHeld(subject, held, ({ event }) => {
    const scope = presentOf(event)?.scope;
    return [...recordedNeeds(kind, event), ...(scope ? needsOfScope(kind.scope, scope) : [])];
  });
  const visible = stillHeld.map((candidate) => {
    const { event, isVouchedFor } = candidate;
    return isVouchedFor
      ? candidate
      : { ...candidate, event: withPresentValues(kind, event, presentOf(event)?.row) };
  });
  return { visible, latest };
}

/** An event with its row's values as they are now. Without a row that fits, only the ids that were asked about are left. */
export function withPresentValues(kind: EventKind, event: LoggedEvent, row: Row | undefined): LoggedEvent {
  const change = kind.detect?.mode === "diff" ? { change: event.data.change } : {};
  try {
    if (row) return { ...event, data: shapeEvent(kind, { ...row, ...change }).data, isCutDown: undefined };
  } catch (error) {
    if (!(error instanceof InvalidRow)) throw error;
  }
  const asked = { ...event.scope, ...kind.confirmedBy?.input.shape };
  const ids = Object.entries(event.data).filter(([column]) => Object.hasOwn(asked, column));
  return { ...event, data: { ...Object.fromEntries(ids), ...change }, isCutDown: true };
}
