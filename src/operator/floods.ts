// Pause, release and discard. They act on both things that keep events back: the operator's pause, and a held burst.
// Each works from any process, and returns what it did in words.
import type { Core } from "../core.ts";
import { UsageError } from "../runtime/errors.ts";
import { counted } from "./finding.ts";
import { webhookTotals } from "./subscriptions.ts";

export type FloodParts = Pick<Core, "store" | "catalog" | "pauses" | "holds" | "clock">;

export function pause(parts: FloodParts, name: string): string {
  const isNew = change(parts, name, () => parts.pauses.pause(name));
  return `${name} ${isNew ? "is paused" : "was paused already"}. Its events are kept, and reach nobody until it is released.`;
}

export function release(parts: FloodParts, name: string): string {
  const { pauses, holds } = parts;
  const [wasPaused, held] = change(parts, name, () => [pauses.release(name), holds.release(name)] as const);
  const done = [wasPaused && `${name} flows again.`, held > 0 && `Released ${counted(held, "held event")}.`];
  return done.filter(Boolean).join(" ") || `${name} is not paused, and nothing of it is held.`;
}

/** Drops whatever anyone has yet to get of a type. With `held`, it drops only the held events. */
export function discard(parts: FloodParts, name: string, { held: isHeldOnly = false } = {}): string {
  const { store, pauses, holds, clock } = parts;
  const { waiting = 0 } = webhookTotals(store, clock.now()).find((one) => one.name === name) ?? {};
  const unsent = isHeldOnly ? "" : ` and ${unsentInWords(name, waiting)}`;
  const held = change(parts, name, () => {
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
export function unsentInWords(name: string, waiting: number): string {
  return `all else of ${name} that anyone has yet to get, with up to ${counted(waiting, "queued webhook")}`;
}

function change<Result>(
  { store, catalog, holds, pauses }: FloodParts,
  name: string,
  work: () => Result,
): Result {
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
