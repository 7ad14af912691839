import { type EventKind, scopeEntries } from "../../source/catalog.ts";
import type {
  Awaitable,
  Guarded,
  MemberDetails,
  Row,
  ScopeRule,
  Source,
  Subject,
} from "../../source/contract.ts";
import { idText } from "../../source/ids.ts";
import { type LoggedEvent, presentKeyedBy, type ScopeIds } from "../event.ts";
import type { Moves } from "./moves.ts";

/** Puts a question to the host. Any failure comes back as HostUnavailable. */
export type Ask = <Answer>(question: () => Awaitable<Answer>) => Promise<Answer>;

/** Pairs of scope name and id that a caller must hold. An undefined id is held by nobody. */
export type Needs = [scope: string, id: string | undefined][];

/** The `since` of a member for whom the host has none, though it has for others. It tells nobody apart. */
export const NULL_SINCE = "NULL";

/** Whoever holds a subject's id. `since` is undefined where the source has none at all. */
export interface Member {
  since?: string;
  name?: string;
}

/** An event's row as it is now, and the scope that it is in or, if it is gone, was last seen in. */
export interface PresentRow {
  row: Row | undefined;
  scope: ScopeIds | undefined;
}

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
  readonly #holdings = new Map<string, Map<string, Promise<Map<string, boolean>>>>();
  readonly #places = new Map<string, Map<string, Promise<Map<string, PresentRow>>>>();

  constructor(
    private readonly host: Host,
    private readonly ask: Ask,
    readonly head: number,
    readonly startedAt: number,
  ) {}

  /** The host's own word on an id. Whether a credential was made for that person is for `Members` to say. */
  member(subject: string): Promise<Member | undefined> {
    const { membership } = this.host;
    if (!membership.isMember) return Promise.resolve({});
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
    const wanted = new Map<string, Set<string>>();
    for (const list of needs) {
      for (const [scope, id] of list) if (id !== undefined) once(wanted, scope, () => new Set()).add(id);
    }
    const held = new Map(
      await Promise.all(
        Array.from(wanted, async ([scope, ids]) => [scope, await this.#held(subject, scope, ids)] as const),
      ),
    );
    return items.filter((_, i) =>
      needs[i]?.every(([scope, id]) => id !== undefined && held.get(scope)?.get(id)),
    );
  }

  /** The rows of those events whose key is made as the config says today. */
  async presentRows(
    kind: EventKind,
    events: LoggedEvent[],
  ): Promise<(event: LoggedEvent) => PresentRow | undefined> {
    const keyedBy = presentKeyedBy(kind);
    const keyOf = (event: LoggedEvent): string => (event.keyedBy === keyedBy && event.rowKey) || "";
    const byKey = new Map(events.filter(keyOf).map((event) => [keyOf(event), event]));
    const known = once(this.#places, kind.name, () => new Map());
    const found = await onceEach(known, byKey.keys(), async (rowKeys) => {
      const rows = await this.ask(() => findRows(kind, rowKeys));
      return rowKeys.map((rowKey, i) => ({
        row: rows[i],
        scope: this.host.moves.presentScope(kind, { ...(byKey.get(rowKey) as LoggedEvent), rowKey }, rows[i]),
      }));
    });
    return (event) => found.get(keyOf(event));
  }

  async #held(subject: Subject, scope: string, ids: Set<string>): Promise<Map<string, boolean>> {
    if (subject === null) return new Map(Array.from(ids, (id) => [id, true]));
    const known = once(this.#holdings, `${scope}\0${subject}`, () => new Map());
    return onceEach(known, ids, (batch) =>
      this.ask(async () => {
        const held = heldIds(await this.host.source.holds?.(subject, scope, [...batch]));
        return batch.map((id) => held.has(id));
      }),
    );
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

async function findRows({ detect }: EventKind, rowKeys: string[]): Promise<(Row | undefined)[]> {
  if (!detect?.locate) return [];
  const rows = await detect.locate(rowKeys.map((rowKey) => JSON.parse(rowKey)));
  if (rows.length !== rowKeys.length) throw new TypeError("locate() must return one answer for each key");
  return rows;
}

// An adapter's mistake, such as a forgotten `return` or an error body, is neither a yes nor a no.
function yesOrNo(answer: unknown): boolean {
  if (typeof answer === "boolean" || answer === 0 || answer === 1) return Boolean(answer);
  throw new TypeError("isMember() and offeredIf() must return true or false");
}

function memberIn(answer: unknown): Member | undefined {
  const isDetailed = answer instanceof Object && ("since" in answer || "name" in answer);
  if (!isDetailed) return yesOrNo(answer) ? {} : undefined;
  const { since, name } = answer as MemberDetails;
  const text = since instanceof Date ? since.toJSON() : idText(since);
  if (since != null && text === undefined)
    throw new TypeError("a member's since must be text, a number or a Date");
  return { since: since === undefined ? undefined : text || NULL_SINCE, name: idText(name) };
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

/** Answers for all `keys`, fetching in batches only those that nobody has asked about yet. */
async function onceEach<Answer>(
  known: Map<string, Promise<Map<string, Answer>>>,
  keys: Iterable<string>,
  fetch: (batch: string[]) => Promise<Answer[]>,
): Promise<Map<string, Answer>> {
  const wanted = [...keys];
  const missing = wanted.filter((key) => !known.has(key));
  for (let start = 0; start < missing.length; start += IDS_PER_QUESTION) {
    const batch = missing.slice(start, start + IDS_PER_QUESTION);
    const answers = fetch(batch).then((list) => new Map(batch.map((key, i) => [key, list[i] as Answer])));
    for (const key of batch) known.set(key, answers);
  }
  const batches = await Promise.all(
    new Set(wanted.map((key) => known.get(key) as Promise<Map<string, Answer>>)),
  );
  return batches.length === 1 && batches[0] ? batches[0] : new Map(batches.flatMap((batch) => [...batch]));
}
