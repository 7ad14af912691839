import type { NewEvent } from "../../feed/event.ts";
import { InvalidRow, shapeEvent } from "../../feed/shape.ts";
import type { Clock } from "../../runtime/clock.ts";
import { InvalidEvent } from "../../runtime/errors.ts";
import { type Catalog, type EventKind, routingColumns, scopeEntries } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import { idText } from "../../source/ids.ts";
import type { Params } from "../../store/statement.ts";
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

function statements(store: Store) {
  return {
    claimId: store.prepare((db, p: Params<{ name: string; id: string; now: number }>) =>
      db.insertInto("pushedIds").orIgnore().values({ name: p.name, id: p.id, pushedAt: p.now }),
    ),
  };
}

/** Events that the host announces itself, through `emit()` or `POST /ingest`. */
export class Pusher {
  readonly #sql: ReturnType<typeof statements>;

  constructor(private readonly parts: { store: Store; catalog: Catalog; holds: Holds; clock: Clock }) {
    this.#sql = statements(parts.store);
  }

  /** Records all of a batch or none of it, and resolves once that is on disk. */
  async push(batch: PushedEvent[]): Promise<{ accepted: number; duplicates: number }> {
    const { store, holds, clock } = this.parts;
    const checked = batch.map((item, index) => ({ ...item, ...this.#check(item, index) }));
    return store.commit(() => {
      let duplicates = 0;
      for (const { name, id, data, kind, event } of checked) {
        const isRepeat =
          id !== undefined && this.#sql.claimId.run({ name, id, now: clock.now() }).changes === 0;
        if (isRepeat) duplicates++;
        else holds.add(kind, event, data, { finder: "push" });
      }
      for (const kind of new Set(checked.map(({ kind }) => kind))) {
        if (kind.holdOver !== undefined) holds.decide(kind, "push");
      }
      return { accepted: batch.length - duplicates, duplicates };
    });
  }

  /** One event from code. Its `data` may be a whole row, of which only the declared columns are taken. */
  async emit({ name, id, data }: PushedEvent): Promise<void> {
    const kind = this.parts.catalog.events.get(name);
    const columns = kind ? [...Object.keys(kind.fields), ...routingColumns(kind)] : [];
    // By name, since an ORM's columns may be getters of its class.
    const taken = columns.map((column) => [column, data[column]]).filter(([, value]) => value !== undefined);
    if (id !== undefined && String(id).length > MAX_ID_LENGTH)
      throw new InvalidEvent(0, "id", `has more than ${MAX_ID_LENGTH} characters`);
    await this.push([{ name, id: id === undefined ? id : String(id), data: Object.fromEntries(taken) }]);
  }

  #check({ name, data }: PushedEvent, index: number): { kind: EventKind; event: NewEvent } {
    const kind = this.parts.catalog.events.get(name);
    if (!kind) throw new InvalidEvent(index, "name", `there is no event named "${name}"`);
    if (kind.detect) throw new InvalidEvent(index, "name", `"${name}" is detected, so it cannot be pushed`);
    try {
      checkColumns(kind, data);
      return { kind, event: shapeEvent(kind, data) };
    } catch (error) {
      if (!(error instanceof InvalidRow)) throw error;
      throw new InvalidEvent(index, error.field === "data" ? "data" : `data.${error.field}`, error.problem);
    }
  }
}

// Each of these mistakes would otherwise lose a field or an event in silence, or send it to the wrong id.
function checkColumns(kind: EventKind, data: Row): void {
  const routing = routingColumns(kind);
  for (const [column, value] of Object.entries(data)) {
    if (!Object.hasOwn(kind.fields, column) && !routing.includes(column)) {
      throw new InvalidRow(column.slice(0, 100), "there is no such field");
    }
    if (routing.includes(column) && Number.isInteger(value) && !Number.isSafeInteger(value)) {
      throw new InvalidRow(column, "send an id this large as a string");
    }
  }
  for (const [scope, column] of scopeEntries(kind.scope)) {
    if (idText(data[column]) === undefined)
      throw new InvalidRow(column, `needs the id of the ${scope} that may see this`);
  }
  if (kind.to && idText(data[kind.to]) === undefined)
    throw new InvalidRow(kind.to, "needs the id of the person who is to get this");
}
