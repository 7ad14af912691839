// `--once` and `--schedule`. A round polls each name until nothing more waits, and hands all of it over together.
// A round is due whenever a scheduled time lies between the last round and now. So a machine that slept or was off
// through any number of them makes one round, and a round that a kill cut short is made again.
import type { Cron } from "croner";
import { type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { advise, inert } from "../common/output.ts";
import { passOver, type Watching } from "./follow.ts";
import type { Selected } from "./selection.ts";

/** Timers stand still while a machine sleeps, so the time of day is looked at this often. */
const LOOK_MS = 10 * SECOND;

export function makeRound(watching: Watching, selected: Selected[]): Promise<void> {
  return watching.inbox.gather(() => readAll(watching, selected));
}

export async function followSchedule(
  watching: Watching,
  selected: Selected[],
  schedule: Cron,
  clock: MonotonicClock,
): Promise<never> {
  const { state } = watching;
  const withoutCursor = selected.filter(({ name }) => !state.cursors.has(name));
  await readAll(watching, withoutCursor);
  for (state.scheduledAt ??= clock.now(); ; ) {
    state.save();
    await untilDue(schedule, state.scheduledAt, clock);
    const begunAt = clock.now();
    await makeRound(watching, await watching.select());
    state.scheduledAt = begunAt;
  }
}

async function untilDue(schedule: Cron, servedAt: number, clock: MonotonicClock): Promise<void> {
  let [since, announced] = [servedAt, 0];
  for (;;) {
    // A clock that was wrong, and has been set back, must not put the next round off.
    since = Math.min(since, clock.now());
    const dueAt = schedule.nextRun(new Date(since))?.getTime() ?? Number.POSITIVE_INFINITY;
    if (dueAt <= clock.now()) return;
    if (dueAt !== announced) advise(`The next round is at ${new Date(dueAt).toString()}`);
    announced = dueAt;
    await new Promise<void>((resolve) => clock.after(Math.min(dueAt - clock.now(), LOOK_MS), resolve));
  }
}

async function readAll(watching: Watching, selected: Selected[]): Promise<void> {
  const reads = selected.map((one) =>
    readWaiting(watching, one).catch((error) => passOver(watching, one, error)),
  );
  // What the others have found is handed over, even if one fails.
  await Promise.allSettled(reads);
  await Promise.all(reads);
}

async function readWaiting(
  { server, inbox, state }: Watching,
  { name, arguments: given }: Selected,
): Promise<void> {
  for (let cursor = state.cursors.get(name); ; await inbox.hasRoom()) {
    const page = await server.retrying(() => server.poll({ name, arguments: given, cursor }));
    // Polled events have no cursors of their own. So the saved one stays before the page until its last event is handled.
    const before = cursor ?? page.cursor;
    if (page.truncated) inbox.addGap(name, before);
    for (const event of page.events) {
      const after = event === page.events.at(-1) ? page.cursor : before;
      inbox.addEvent(name, after, { ...event, cursor: after });
    }
    inbox.skipTo(name, page.cursor);
    if (cursor === undefined) advise(inert(`Watching ${name} at ${server.endpoint}, from now on`));
    // A page also ends without `hasMore` where the app has stopped answering. The next poll then says so.
    if (!page.hasMore && page.events.length === 0) return;
    cursor = page.cursor;
  }
}
