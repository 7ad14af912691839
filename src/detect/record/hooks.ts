import { type Clock, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Timers } from "../../runtime/timers.ts";
import { argumentsFrom } from "../../source/api/proof.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { Delivery } from "../../source/hooks/contract.ts";
import { Uploads } from "../../source/hooks/uploads.ts";
import type { Stored } from "../../store/schema.ts";
import type { Store } from "../../store/store.ts";
import { plus } from "../../store/table.ts";
import { type CheckedEvent, checkedEvent, type Pusher } from "./push.ts";
import type { Recorder } from "./recorder.ts";

type HookCalls = Stored<"hookCalls">;
export type HookOutcome = HookCalls["outcome"];

/** Of a body that gives no row, this much is kept for the operator. */
const KEPT_CHARACTERS = 16_000;

interface RejectedRow {
  kind: EventKind;
  id: string;
  row: Record<string, unknown>;
  reason: string;
}

interface Parts {
  store: Store;
  catalog: Catalog;
  pusher: Pusher;
  recorder: Recorder;
  timers: Timers;
  clock: Clock;
  logger: Logger;
}

/** Turns the deliveries of the app's own webhooks into pushed events, and counts what came of each call. */
export class Hooks {
  readonly uploads = new Uploads();
  /** Refusals are collected here for a second after each write of them, so that strangers cannot keep the disk busy. */
  #refusals: Map<string, HookCalls> | undefined;

  constructor(private readonly parts: Parts) {}

  /** Resolves once its events, and its rows that fit no event, are on disk. */
  async take(hook: string, delivery: Delivery): Promise<HookOutcome> {
    const { store, catalog, pusher, recorder, clock } = this.parts;
    const found: (CheckedEvent | RejectedRow)[] = [];
    for (const kind of catalog.events.values())
      if (kind.hook?.from === hook) found.push(...(await eventsIn(delivery, kind)));
    const rejected = found.filter((one) => "reason" in one);
    return store.commit(() => {
      const { accepted } = pusher.record(found.filter((one) => "event" in one));
      // A rejected row is claimed under another id than its event, so that the app can send it again once the config is mended.
      const kept = rejected.filter(({ kind, id }) => pusher.claim(kind.name, `rejected ${id}`));
      for (const { kind, row, reason } of kept) recorder.keepInvalidRow(kind, row, reason);
      const unused = found.length > 0 ? "repeated" : "unmatched";
      const outcome = rejected.length > 0 ? "rejected" : accepted > 0 ? "recorded" : unused;
      this.#count({ hook, outcome, count: 1, lastAt: clock.now() });
      return outcome;
    });
  }

  noteRefusal(hook: string, outcome: HookOutcome): void {
    const key = `${hook} ${outcome}`;
    const count = (this.#refusals?.get(key)?.count ?? 0) + 1;
    const calls = { hook, outcome, count, lastAt: this.parts.clock.now() };
    if (this.#refusals) this.#refusals.set(key, calls);
    else this.#countRefusals([calls]);
  }

  #countRefusals(all: HookCalls[]): void {
    const { store, timers, logger } = this.parts;
    const next = new Map<string, HookCalls>();
    this.#refusals = all.length > 0 ? next : undefined;
    if (all.length === 0) return;
    timers.after(SECOND, () => this.#countRefusals([...next.values()]));
    store
      .commit(() => all.map((calls) => this.#count(calls)))
      .catch((error) => logger.error({ error: messageOf(error) }, "cannot count a hook's refused calls"));
  }

  #count(calls: HookCalls): void {
    this.parts.store.table("hookCalls").upsert(calls, { count: plus(calls.count), lastAt: calls.lastAt });
  }
}

async function eventsIn(delivery: Delivery, kind: EventKind): Promise<(CheckedEvent | RejectedRow)[]> {
  try {
    return ((await kind.hook?.rowsIn(delivery)) ?? []).map(({ id, row }) => {
      try {
        if (kind.confirmedBy) argumentsFrom(kind.confirmedBy, row);
        return checkedEvent(kind, id, row);
      } catch (error) {
        return { kind, id, row, reason: messageOf(error) };
      }
    });
  } catch (error) {
    const row = { body: JSON.stringify(delivery.body).slice(0, KEPT_CHARACTERS) };
    return [{ kind, id: delivery.id, row, reason: messageOf(error) }];
  }
}
