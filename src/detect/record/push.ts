import type { NewEvent } from "../../feed/event.ts";
import { InvalidRow, shapeEvent } from "../../feed/shape.ts";
import type { Clock } from "../../runtime/clock.ts";
import { InvalidEvent } from "../../runtime/errors.ts";
import { type Catalog, type EventKind, routingColumns, scopeEntries } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import { idText } from "../../source/ids.ts";
import type { Store } from "../../store/store.ts";
import type { Holds } from "./holds.ts";

export const MAX_ID_LENGTH = 256;

export interface PushedEvent {
  name: string;
  /** The sender's own id. A repeat of it for this name is accepted and ignored. */
  id?: string;
  /** The payload, and the columns that decide who gets it. */
  data: Row;
}

export interface CheckedEvent extends Omit<PushedEvent, "name"> {
  kind: EventKind;
  event: NewEvent;
}

/** Events that the host announces itself, through `emit()` or `POST /ingest`. */
export class Pusher {
  constructor(private readonly parts: { store: Store; catalog: Catalog; holds: Holds; clock: Clock }) {}

  /** Records all of a batch or none of it, and resolves once that is on disk. */
  async push(batch: PushedEvent[]): Promise<{ accepted: number; duplicates: number }> {
    const checked = batch.map((item, index) => this.#check(item, index));
    return this.parts.store.commit(() => this.record(checked));
  }

  /** Inside a transaction. */
  record(batch: CheckedEvent[]): { accepted: number; duplicates: number } {
    const { holds } = this.parts;
    const fresh = batch.filter(({ kind, id }) => id === undefined || this.claim(kind.name, id));
    for (const { kind, event, data } of fresh) holds.add(kind, event, data, { finder: "push" });
    for (const kind of new Set(batch.map(({ kind }) => kind))) {
      if (kind.holdOver !== undefined) holds.decide(kind, "push");
    }
    return { accepted: fresh.length, duplicates: batch.length - fresh.length };
  }

  /** Inside a transaction: whether this is the first time that an event type has this id. */
  claim(name: string, id: string): boolean {
    const { store, clock } = this.parts;
    return store.table("pushedIds").insert({ name, id, pushedAt: clock.now() }, "ignore").changes > 0;
  }

  /** One event from code. Its `data` may be a whole row, of which only the declared columns are taken. */
  async emit({ name, id, data }: PushedEvent): Promise<void> {
    const kind = this.parts.catalog.events.get(name);
    const columns = kind ? declaredColumns(kind) : [];
    // By name, since an ORM's columns may be getters of its class.
    const taken = columns.map((column) => [column, data[column]]).filter(([, value]) => value !== undefined);
    if (id !== undefined && String(id).length > MAX_ID_LENGTH)
      throw new InvalidEvent(0, "id", `has more than ${MAX_ID_LENGTH} characters`);
    await this.push([{ name, id: id === undefined ? id : String(id), data: Object.fromEntries(taken) }]);
  }

  #check({ name, id, data }: PushedEvent, index: number): CheckedEvent {
    const kind = this.parts.catalog.events.get(name);
    if (!kind) throw new InvalidEvent(index, "name", `there is no event named "${name}"`);
    if (kind.detect) throw new InvalidEvent(index, "name", `"${name}" is detected, so it cannot be pushed`);
    try {
      const columns = declaredColumns(kind);
      const unknown = Object.keys(data).find((column) => !columns.includes(column));
      if (unknown !== undefined) throw new InvalidRow(unknown.slice(0, 100), "there is no such field");
      return checkedEvent(kind, id, data);
    } catch (error) {
      if (!(error instanceof InvalidRow)) throw error;
      throw new InvalidEvent(index, error.field === "data" ? "data" : `data.${error.field}`, error.problem);
    }
  }
}

function declaredColumns(kind: EventKind): string[] {
  return [...Object.keys(kind.fields), ...routingColumns(kind)];
}

/** Throws an InvalidRow for what would otherwise lose an event in silence, or send it to the wrong id. */
export function checkedEvent(kind: EventKind, id: string | undefined, data: Row): CheckedEvent {
  for (const column of routingColumns(kind)) {
    if (Number.isInteger(data[column]) && !Number.isSafeInteger(data[column]))
      throw new InvalidRow(column, "send an id this large as a string");
  }
  for (const [scope, column] of scopeEntries(kind.scope)) {
    if (idText(data[column]) === undefined)
      throw new InvalidRow(column, `needs the id of the ${scope} that may see this`);
  }
  if (kind.to && idText(data[kind.to]) === undefined)
    throw new InvalidRow(kind.to, "needs the id of the person who is to get this");
  return { kind, id, data, event: shapeEvent(kind, data) };
}
