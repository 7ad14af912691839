import { type Clock, DAY } from "../runtime/clock.ts";
import type { Catalog } from "../source/catalog.ts";
import { CLEAN_STEP } from "../store/retention.ts";
import type { Store } from "../store/store.ts";
import { below } from "../store/table.ts";
import { Snapshot } from "./snapshot.ts";

/** An event type that is taken out of the config and put back within this time carries on where it was. */
const KEEP_UNCONFIGURED = 7 * DAY;

/** How each event type's last sweep went, for the operator and for the next start. */
export class Outcomes {
  readonly #sweeps;

  constructor(private readonly parts: { store: Store; catalog: Catalog; clock: Clock }) {
    this.#sweeps = parts.store.table("sweeps");
  }

  succeededAt(name: string): number | undefined {
    return this.#sweeps.find({ name })?.succeededAt ?? undefined;
  }

  async save(name: string, error: string | null, hasSucceeded: boolean): Promise<void> {
    const attemptedAt = this.parts.clock.now();
    const outcome = { name, attemptedAt, error, ...(hasSucceeded && { succeededAt: attemptedAt }) };
    await this.parts.store.commit(() => this.#sweeps.upsert(outcome));
  }

  /** Makes a type take a new baseline when it is next detected. `forgetUnconfigured` deletes its old snapshot. */
  abandon(name: string): void {
    if (!this.#sweeps.find({ name })) return;
    this.parts.store.transaction(() => {
      new Snapshot(this.parts.store, name).forget(0);
      this.#sweeps.insert({ name, attemptedAt: 0 }, "replace");
    });
  }

  /** A cleaner for all that is kept of the event types that have long been out of the config. */
  readonly forgetUnconfigured = (now: number): number => {
    const { store, catalog } = this.parts;
    const idle = this.#sweeps.all({ attemptedAt: below(now - KEEP_UNCONFIGURED) });
    // A type that was killed during its first sweep has a checkpoint and no outcome.
    const hasNoOutcome = ({ name }: { name: string }): boolean => !this.#sweeps.find({ name });
    for (const { name } of [...idle, ...store.table("checkpoints").all().filter(hasNoOutcome)]) {
      if (catalog.events.get(name)?.detect) continue;
      if (!new Snapshot(store, name).forget(CLEAN_STEP)) {
        this.#sweeps.insert({ name, attemptedAt: 0 }, "replace");
        return CLEAN_STEP;
      }
      this.#sweeps.remove({ name });
    }
    return 0;
  };
}
