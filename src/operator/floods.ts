// One set of controls over both things that keep events back: the operator's pause, and a burst that was held.
// Each works from any process, and returns what it did in words.
import type { Core } from "../core.ts";
import { HOLD_CAUSES, type Hold } from "../detect/record/holds.ts";
import { UsageError } from "../runtime/errors.ts";
import { counted } from "./finding.ts";

export function pause(core: Core, name: string): string {
  const isNew = change(core, name, () => core.pauses.pause(name));
  return `${name} ${isNew ? "is paused" : "was paused already"}. Its events are kept, and reach nobody until it is released.`;
}

export function release(core: Core, name: string): string {
  const { pauses, holds } = core;
  const [wasPaused, held] = change(core, name, () => [pauses.release(name), holds.release(name)] as const);
  const done = [wasPaused && `${name} flows again.`, held > 0 && `Released ${counted(held, "held event")}.`];
  return done.filter(Boolean).join(" ") || `${name} is not paused, and nothing of it is held.`;
}

export function discard(core: Core, name: string): string {
  const { pauses, holds } = core;
  const held = change(core, name, () => {
    const count = holds.discard(name);
    pauses.discard(name, { hadHeld: count > 0 });
    return count;
  });
  const dropped = `Dropped ${held > 0 ? `${counted(held, "held event")} and ` : ""}whatever was still unsent of ${name}.`;
  const next = pauses.isPaused(name) ? "It stays paused until it is released." : "New events flow as usual.";
  return `${dropped} Those who missed any are told of a gap. ${next}`;
}

/** Why events are held, as the end of a sentence. */
export function holdInWords({ reason }: Hold): string {
  return HOLD_CAUSES[reason];
}

function change<Result>({ store, catalog, holds, pauses }: Core, name: string, work: () => Result): Result {
  // A type that has left the config can still be paused, or have events held.
  const isKnown =
    catalog.events.has(name) || pauses.isPaused(name) || holds.list().some((hold) => hold.name === name);
  if (!isKnown)
    throw new UsageError(
      `There is no event named "${name}". The events are: ${[...catalog.events.keys()].join(", ")}`,
    );
  const result = store.transaction(work);
  pauses.noticeChanges();
  return result;
}
