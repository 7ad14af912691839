// One set of controls over both things that keep events back: the operator's pause, and a burst that was held.
// Each works from any process, and returns what it did in words.
import type { Core } from "../core.ts";
import { UsageError } from "../runtime/errors.ts";
import { counted } from "./finding.ts";
import { webhookTotals } from "./subscriptions.ts";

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

/** Drops a type's held events, and unless that is all that is asked, whatever anyone has yet to get of it. */
export function discard(core: Core, name: string, { held: isHeldOnly = false } = {}): string {
  const { pauses, holds } = core;
  const queued = webhookTotals(core.store, core.clock.now()).find((one) => one.name === name);
  const unsent = isHeldOnly ? "" : ` and ${unsentInWords(name, queued?.waiting)}`;
  const held = change(core, name, () => {
    const count = isHeldOnly ? holds.discardHeld(name) : holds.discard(name);
    if (!isHeldOnly) pauses.discard(name, { hadHeld: count > 0 });
    else if (count > 0) pauses.discardHeld(name);
    return count;
  });
  if (isHeldOnly && held === 0) return `Nothing of ${name} is held.`;
  const next = pauses.isPaused(name) ? "It stays paused until it is released." : "New events flow as usual.";
  return `Dropped ${counted(held, "held event")}${unsent}. Those who missed any are told of a gap. ${next}`;
}

/** What a discard takes besides the held events. */
export function unsentInWords(name: string, waiting = 0): string {
  return `all else of ${name} that anyone has yet to get, with up to ${counted(waiting, "queued webhook")}`;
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
