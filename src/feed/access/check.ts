import DataLoader from "dataloader";
import { type EventKind, scopeEntries } from "../../source/catalog.ts";
import type { Awaitable, Guarded, Row, ScopeRule, Source, Subject } from "../../source/contract.ts";
import { idText } from "../../source/ids.ts";
import { type LoggedEvent, presentKeyedBy, type RowRef, type ScopeIds } from "../event.ts";
import { type Member, memberFrom, SOMEBODY } from "./holder.ts";
import type { Moves } from "./moves.ts";

/** Puts a question to the host. Any failure comes back as HostUnavailable. */
export type Ask = <Answer>(question: () => Awaitable<Answer>) => Promise<Answer>;

/** Pairs of scope name and id that a caller must hold. An undefined id is held by nobody. */
export type Needs = [scope: string, id: string | undefined][];

/** An event's row as it is now, and the scope that it is in or, if it is gone, was last seen in. */
type PresentRow = { row: Row | undefined; scope: ScopeIds | undefined };

export interface Host {
  source: Source;
  /** The source, or the linked accounts where membership is `whoami`. */
  membership: Pick<Source, "isMember">;
  moves: Moves;
}

const IDS_PER_QUESTION = 500;

/** One round of questions to the host, each asked at most once. All answers are newer than event `head`. */
export class AccessCheck {
  readonly #members = new Map<string, Promise<Member | undefined>>();
  readonly #offers = new Map<Guarded, Map<Subject, Promise<boolean>>>();
  readonly #holdings = new Map<string, DataLoader<string, boolean>>();
  readonly #places = new Map<EventKind, DataLoader<LoggedEvent & RowRef, PresentRow, string>>();

  constructor(
    private readonly host: Host,
    private readonly ask: Ask,
    readonly head: number,
    readonly startedAt: number,
  ) {}

  /** The host's own word on an id. Whether a credential was made for that person is for `Members` to say. */
  member(subject: string): Promise<Member | undefined> {
    const { membership } = this.host;
    if (!membership.isMember) return Promise.resolve(SOMEBODY);
    return once(this.#members, subject, () =>
      this.ask(async () => memberIn(await membership.isMember?.(subject))),
    );
  }

  /** Whether each of these events or tools exists for a subject. */
  async isOffered(subject: Subject, ...things: (Guarded | undefined)[]): Promise<boolean> {
    for (const thing of things) {
      if (!thing?.offeredIf) continue;
      const ask = (): Promise<boolean> => this.ask(async () => yesOrNo(await thing.offeredIf?.(subject)));
      const answers = once(this.#offers, thing, () => new Map());
      if (!(await once(answers, subject, ask))) return false;
    }
    return true;
  }

  /** Keeps the items for which the subject holds everything that they need. */
  async keepHeld<Item>(subject: Subject, items: Item[], needsOf: (item: Item) => Needs): Promise<Item[]> {
    const needs = items.map(needsOf);
    const held = new Map<string, Set<string | undefined>>();
    for (const list of needs) for (const [scope, id] of list) once(held, scope, () => new Set()).add(id);
    const dropUnheld = ([scope, ids]: [string, Set<string | undefined>]) =>
      [...ids].map(async (id) => (await this.#holds(subject, scope, id)) || ids.delete(id));
    await Promise.all([...held].flatMap(dropUnheld));
    return items.filter((_, i) => needs[i]?.every(([scope, id]) => held.get(scope)?.has(id)));
  }

  /** Nothing for an event whose key is not made as the config says today. */
  presentRow(kind: EventKind, event: LoggedEvent): Promise<PresentRow> | undefined {
    if (!event.rowKey || event.keyedBy !== presentKeyedBy(kind)) return undefined;
    const find = async (events: readonly (LoggedEvent & RowRef)[]): Promise<PresentRow[]> => {
      const rows = await this.ask(() => findRows(kind, events));
      return events.map((one, i) => ({
        row: rows[i],
        scope: this.host.moves.presentScope(kind, one, rows[i]),
      }));
    };
    const places = once(this.#places, kind, () => this.#inBatches(find, ({ rowKey }) => rowKey));
    return places.load(event as LoggedEvent & RowRef);
  }

  #holds(subject: Subject, scope: string, id: string | undefined): Awaitable<boolean> {
    if (subject === null || id === undefined) return id !== undefined;
    const find = (ids: readonly string[]): Promise<boolean[]> =>
      this.ask(async () => {
        const held = heldIds(await this.host.source.holds?.(subject, scope, [...ids]));
        return ids.map((one) => held.has(one));
      });
    return once(this.#holdings, `${scope}\0${subject}`, () => this.#inBatches(find, String)).load(id);
  }

  // A failure is each key's answer, or a host that is down would be asked again by everyone who shares the round.
  #inBatches<Key, Answer>(
    find: (keys: readonly Key[]) => Promise<Answer[]>,
    cacheKeyFn: (key: Key) => string,
  ) {
    const ask = (keys: readonly Key[]) => find(keys).catch((error) => keys.map(() => error));
    return new DataLoader<Key, Answer, string>(ask, { cacheKeyFn, maxBatchSize: IDS_PER_QUESTION });
  }
}

export function needsOfScope(rule: ScopeRule, row: Row): Needs {
  return scopeEntries(rule).map(([scope, column]) => [scope, idText(row[column])]);
}

/** What a caller must hold for an event as it was recorded, wherever its row is now. */
export function recordedNeeds(
  kind: EventKind,
  event: Pick<LoggedEvent, "scope" | "addressee"> & { data?: Row },
): Needs {
  const needs = needsOfScope(kind.scope, event.scope);
  if (event.addressee !== null && kind.addressee) needs.push([kind.addressee.scope, event.addressee]);
  // Whoever may not call its tool on the item must not have the app asked about it either.
  if (kind.confirmedBy && event.data) needs.push(...needsOfScope(kind.confirmedBy.scope, event.data));
  return needs;
}

async function findRows({ detect }: EventKind, refs: readonly RowRef[]): Promise<(Row | undefined)[]> {
  if (!detect?.locate) return [];
  const rows = await detect.locate(refs.map(({ rowKey }) => JSON.parse(rowKey)));
  if (rows.length !== refs.length) throw new TypeError("locate() must return one answer for each key");
  return rows;
}

// An adapter's mistake, such as a forgotten `return` or an error body, is neither a yes nor a no.
function yesOrNo(answer: unknown): boolean {
  if (typeof answer === "boolean" || answer === 0 || answer === 1) return Boolean(answer);
  throw new TypeError("isMember() and offeredIf() must return true or false");
}

function memberIn(answer: unknown): Member | undefined {
  if (answer instanceof Object && ("since" in answer || "name" in answer))
    return memberFrom(answer as object);
  return yesOrNo(answer) ? SOMEBODY : undefined;
}

function heldIds(answer: Iterable<unknown> | undefined): Set<string | undefined> {
  const ids = typeof answer === "object" ? new Set([...answer].map(idText)) : undefined;
  if (!ids || ids.has(undefined)) throw new TypeError("holds() must return a list of ids");
  return ids;
}

function once<Key, Value>(known: Map<Key, Value>, key: Key, make: () => NoInfer<Value>): Value {
  if (!known.has(key)) known.set(key, make());
  return known.get(key) as Value;
}
