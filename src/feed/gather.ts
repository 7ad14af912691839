// A poll's wait for the app. It reads each watch, and reads on whenever the app has answered, until all have caught up
// or its patience ends. Once any has an event the rest get only a moment more, since that event's yes is growing old.
import { SECOND } from "../runtime/clock.ts";
import { within } from "../runtime/deadline.ts";
import type { Access } from "./access/access.ts";
import type { AccessCheck } from "./access/check.ts";
import type { Caller } from "./caller.ts";
import { type Feed, isEmpty, type ReadPage } from "./feed.ts";
import { emptyPage } from "./log.ts";
import { HostUnavailable } from "./refusal.ts";
import type { Watch } from "./watch.ts";

/** How long a request waits for the app before it returns empty-handed: as long as one answer may take. */
export const PATIENCE_MS = 10 * SECOND;
/** This leaves the first event's yes less than a second old. */
const GATHER_MS = 400;

interface Gathering {
  check: AccessCheck;
  caller: Caller;
  places: { watch: Watch; after: number }[];
  /** For each watch. */
  limit: number;
  patienceMs: number;
}

/** A page for each place. Throws HostUnavailable only if it has nothing to give. */
export async function gather(
  { feed, access }: { feed: Feed; access: Access },
  { check: first, caller, places, limit, patienceMs }: Gathering,
): Promise<ReadPage[]> {
  const began = performance.now();
  const pages: ReadPage[] = places.map(({ after }) => ({ ...emptyPage(after), hasMore: true }));
  let isOver = false;
  let noteFound = (): void => {};
  const found = new Promise<void>((resolve) => {
    noteFound = resolve;
  });

  async function readOn({ watch }: { watch: Watch }, i: number): Promise<void> {
    for (let check = first; !isOver; check = access.isStale(check) ? access.newCheck() : check) {
      const { events, through, truncated } = pages[i] as ReadPage;
      const next = await feed.read(check, caller, watch, { after: through, limit: limit - events.length });
      const page = { ...next, events: [...events, ...next.events], truncated: truncated || next.truncated };
      pages[i] = page;
      if (!isEmpty(page)) noteFound();
      if (!page.news || !page.hasMore || page.events.length === limit) return;
      // A second asking is seconds away. The wait only keeps a client that comes straight back from spinning.
      const allowedMs = page.waitsFor === "refused_once" ? Math.min(patienceMs, SECOND) : patienceMs;
      const leftMs = began + allowedMs - performance.now();
      if (leftMs <= 0 || !(await within(leftMs, page.news))) return;
    }
  }

  const all = Promise.allSettled(places.map(readOn));
  const outcomes = await Promise.race([all, found.then(() => within(GATHER_MS, all))]);
  isOver = true;
  for (const outcome of outcomes ?? []) {
    if (outcome.status === "fulfilled") continue;
    if (pages.every(isEmpty) || !(outcome.reason instanceof HostUnavailable)) throw outcome.reason;
  }
  return [...pages];
}
