import type { Clock } from "../runtime/clock.ts";
import type { Store } from "../store/store.ts";
import type { Readers } from "./access/readers.ts";
import type { Case } from "./access/rule.ts";
import type { Verdicts } from "./access/verdicts.ts";
import type { Caller } from "./caller.ts";
import type { LoggedEvent } from "./event.ts";
import { matches, type Watch } from "./watch.ts";

/** The events that a person could see when they were recorded, and no longer could when their turn came, in any mode. */
export class Withheld {
  constructor(private readonly parts: { store: Store; readers: Readers; verdicts: Verdicts; clock: Clock }) {}

  at(connectionId: string, seq: number): number | undefined {
    return this.parts.store.table("withheld").find({ connectionId, seq })?.at;
  }

  /** `cases` are what the access rule has left of `events`. A failed write fails no delivery. */
  note({ subject, connectionId }: Caller, watch: Watch, events: LoggedEvent[], cases: Case[]): void {
    const { store, readers, verdicts, clock } = this.parts;
    if (subject === null || cases.length === events.length) return;
    const kept = new Set(cases.map(({ event }) => event.seq));
    const dropped = events.filter((event) => !kept.has(event.seq) && matches(watch, subject, event));
    const reader = dropped.length > 0 && readers.find({ name: watch.kind.name, subject });
    const withheld = reader ? dropped.filter(({ seq }) => verdicts.of(reader, seq).answer === "yes") : [];
    const save = (): void => {
      for (const { seq } of withheld)
        store.table("withheld").insert({ connectionId, seq, at: clock.now() }, "ignore");
    };
    if (withheld.length > 0) store.commit(save).catch(() => {});
  }
}
