import { setMaxListeners } from "node:events";
import { sql } from "kysely";
import { type Cancel, type Clock, DAY } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Catalog, EventKind } from "../source/catalog.ts";
import type { Source } from "../source/contract.ts";
import type { Detection } from "../source/detection.ts";
import { CLEAN_STEP, type Cleaner } from "../store/retention.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { appendDetector } from "./append.ts";
import { sweepCustom } from "./custom.ts";
import { sweepDiff } from "./diff.ts";
import type { Holds } from "./holds.ts";
import { Memory } from "./memory.ts";
import { Pacer } from "./pacer.ts";
import type { Recorder } from "./recorder.ts";
import { Sweep } from "./sweep.ts";

/** An event type that is taken out of the config and put back within this time carries on where it was. */
const KEEP_UNCONFIGURED = 7 * DAY;

export interface SweeperParts {
  store: Store;
  catalog: Catalog;
  source: Source;
  recorder: Recorder;
  holds: Holds;
  clock: Clock;
  logger: Logger;
  sweepSeconds: number;
}

type Outcome = { name: string; attemptedAt: number; succeededAt: number | null; error: string | null };

function statements(store: Store) {
  return {
    save: store.prepare((db, p: Params<Outcome>) =>
      db
        .insertInto("sweeps")
        .values({ name: p.name, attemptedAt: p.attemptedAt, succeededAt: p.succeededAt, error: p.error })
        .onConflict((row) =>
          row.column("name").doUpdateSet({
            attemptedAt: p.attemptedAt,
            succeededAt: sql`coalesce(${p.succeededAt}, succeededAt)`,
            error: p.error,
          }),
        ),
    ),
    // A type that was killed during its first sweep has a checkpoint and no outcome.
    idleSince: store.prepare((db, p: Params<{ time: number }>) =>
      db
        .selectFrom("sweeps")
        .select("name")
        .where("attemptedAt", "<", p.time)
        .union(
          db
            .selectFrom("checkpoints")
            .select("name")
            .where("name", "not in", db.selectFrom("sweeps").select("name")),
        ),
    ),
    abandon: store.prepare((db, p: Params<{ name: string }>) =>
      db.replaceInto("sweeps").values({ name: p.name, attemptedAt: 0 }),
    ),
    remove: store.prepare((db, p: Params<{ name: string }>) =>
      db.deleteFrom("sweeps").where("name", "=", p.name),
    ),
  };
}

/** Runs every event type's detector: on a schedule, and when the host changes. No type waits for another. */
export class Sweeper {
  readonly cleaners: Cleaner[] = [(now) => this.#forgetUnconfigured(now)];
  readonly #sql: ReturnType<typeof statements>;
  readonly #pacers: Pacer[];
  readonly #stopping = new AbortController();
  #cancels: Cancel[] = [];

  constructor(private readonly parts: SweeperParts) {
    this.#sql = statements(parts.store);
    this.#pacers = [...parts.catalog.events.values()].flatMap((kind) =>
      kind.detect ? [new Pacer(parts.clock, this.#sweepOf(kind, kind.detect))] : [],
    );
    setMaxListeners(0, this.#stopping.signal);
  }

  /** Resolves once every event type's first sweep has been attempted. */
  start(): Promise<void> {
    const { clock, source, sweepSeconds, logger } = this.parts;
    if (this.#stopping.signal.aborted) return Promise.resolve();
    this.parts.holds.start();
    if (this.#pacers.length === 0) return Promise.resolve();
    const first = this.sweepNow();
    this.#cancels = this.#pacers.map((pacer) => clock.every(sweepSeconds, () => pacer.now()));
    try {
      const unsubscribe = source.onChange?.(() => {
        for (const pacer of this.#pacers) pacer.soon();
      });
      if (unsubscribe) this.#cancels.push(unsubscribe);
    } catch (error) {
      logger.error(
        { error: messageOf(error) },
        "cannot watch the host for changes; sweeping on schedule only",
      );
    }
    return first;
  }

  /** Resolves after a sweep of every event type that began after this call. */
  async sweepNow(): Promise<void> {
    await Promise.all(this.#pacers.map((pacer) => pacer.now()));
  }

  async stop(): Promise<void> {
    for (const cancel of this.#cancels.splice(0)) cancel();
    this.#stopping.abort();
    this.parts.holds.stop();
    await Promise.all(this.#pacers.map((pacer) => pacer.stop()));
  }

  #sweepOf(kind: EventKind, detection: Detection): (thorough: boolean) => Promise<void> {
    const { store, clock, logger } = this.parts;
    const { signal } = this.#stopping;
    const { name } = kind;
    const detect = detectorOf(detection);
    const memory = new Memory(store, name);
    let logged: string | null = null;
    let saved: string | null | undefined;

    return async (thorough) => {
      if (signal.aborted) return;
      const sweep = new Sweep({ ...this.parts, kind, memory, signal });
      const { holds } = this.parts;
      const swept = detect(sweep, thorough).then(async () => {
        if (holds.isCounting(kind)) await sweep.commit(() => holds.decide(kind));
      });
      let error = await unlessAborted(swept, signal).then(() => null, messageOf);
      if (signal.aborted) return;
      // A busy host is swept many times a second, and each write here would cost a disk flush.
      if (thorough || error !== saved) {
        const attemptedAt = clock.now();
        const outcome = { name, attemptedAt, succeededAt: error === null ? attemptedAt : null, error };
        try {
          await store.commit(() => this.#sql.save.run(outcome));
          saved = error;
        } catch (failure) {
          error ??= messageOf(failure);
          saved = undefined;
        }
      }
      if (error === logged) return;
      logged = error;
      if (error === null) logger.info({ event: name }, "sweeps work again");
      else logger.error({ event: name, error }, "cannot sweep; trying again");
    };
  }

  #forgetUnconfigured(now: number): number {
    const { store, catalog } = this.parts;
    for (const { name } of this.#sql.idleSince.all({ time: now - KEEP_UNCONFIGURED })) {
      if (catalog.events.get(name)?.detect) continue;
      if (new Memory(store, name).forget(CLEAN_STEP) === CLEAN_STEP) {
        this.#sql.abandon.run({ name });
        return CLEAN_STEP;
      }
      this.#sql.remove.run({ name });
    }
    return 0;
  }
}

function detectorOf(detection: Detection): (sweep: Sweep, thorough: boolean) => Promise<void> {
  if (detection.mode === "diff") return (sweep) => sweepDiff(sweep, detection);
  if (detection.mode === "custom") return (sweep) => sweepCustom(sweep, detection);
  return appendDetector(detection);
}

// A host that hangs must not hold up a stop. The sweep that is left behind ends at its next step.
function unlessAborted(work: Promise<void>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const abandon = (): void => resolve();
    signal.addEventListener("abort", abandon);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abandon));
  });
}
