import type { LoggedEvent } from "../../feed/event.ts";
import type { EventLog } from "../../feed/log.ts";
import type { Range } from "../subscriptions/subscription.ts";

/** An event this close to the last range joins it. One further off gets its own, so reading skips what is between. */
const NEAR = 16;
/** From this many ranges on, every new event joins the last. */
const MANY_RANGES = 64;
/** Reading from the newest end can split a range, so it stops at this many. */
const MAX_RANGES = 256;

/** Some events of a backlog, and the ranges that they were read from. */
interface BacklogSlice {
  events: LoggedEvent[];
  ranges: Range[];
}

/**
 * The events that one subscription has yet to be sent, as ranges of the log. A range may hold events that the
 * subscription does not want or may not see, which shows when it is read. It never holds one that was taken out.
 *
 * An import of 20,000 rows is the one range (0, 20000]. After four events from each end it is (4, 19996]. The next
 * event cannot join that without bringing back the last four, so it starts the range (20000, 20001].
 */
export class Backlog {
  #ranges: Range[];
  #newest: number | undefined;
  #addedSinceRead = 0;

  constructor(ranges: Range[]) {
    this.#ranges = union(ranges);
  }

  /** In order, and apart. */
  get ranges(): readonly Range[] {
    return this.#ranges;
  }

  get isEmpty(): boolean {
    return this.#ranges.length === 0;
  }

  /** Everything up to here has been taken out. */
  get after(): number {
    return this.#ranges[0]?.after ?? Number.POSITIVE_INFINITY;
  }

  has(seq: number): boolean {
    return this.#ranges.some(({ after, through }) => seq > after && seq <= through);
  }

  /** Adds an event that is newer than all before it. */
  add(seq: number): void {
    const last = this.#ranges.at(-1);
    const mayGrow = last !== undefined && last.through === this.#newest;
    if (mayGrow && (seq - last.through <= NEAR || this.#ranges.length >= MANY_RANGES)) {
      last.through = seq;
      last.count++;
    } else this.#ranges.push(rangeOf(seq));
    this.#newest = seq;
    this.#addedSinceRead++;
  }

  putBack(seqs: number[]): void {
    if (seqs.length > 0) this.#ranges = union([...this.#ranges, ...seqs.map(rangeOf)]);
  }

  /** Reads up to `limit` events of one name, from the given end inward. They stay until `remove`. */
  read(log: EventLog, name: string, end: "oldest" | "newest", limit: number): BacklogSlice {
    // While an import is still coming in, its newest rows are no more urgent than the rest.
    const isFromNewest =
      end === "newest" && this.#addedSinceRead <= limit && this.#ranges.length < MAX_RANGES;
    this.#addedSinceRead = 0;
    const slice: BacklogSlice = { events: [], ranges: [] };
    for (const range of isFromNewest ? this.#ranges.toReversed() : this.#ranges) {
      const request = {
        name,
        after: range.after,
        through: range.through,
        limit: limit - slice.events.length,
      };
      if (isFromNewest) request.after = log.startOfLast(request);
      const { events, through, hasMore } = log.page(request);
      slice.events.push(...(isFromNewest ? events.toReversed() : events));
      slice.ranges.push({ after: request.after, through, count: events.length });
      if (hasMore || slice.events.length === limit) break;
    }
    return slice;
  }

  remove({ after, through, count }: Range): void {
    this.#ranges = this.#ranges.flatMap((range) => {
      if (range.through <= after || range.after >= through) return [range];
      const left = Math.max(range.count - count, 1);
      return [
        { after: range.after, through: after, count: Math.min(left, after - range.after) },
        { after: through, through: range.through, count: Math.min(left, range.through - through) },
      ].filter((part) => part.count > 0);
    });
  }
}

export function rangeOf(seq: number): Range {
  return { after: seq - 1, through: seq, count: 1 };
}

/** The same events as new ranges, in order and apart. */
export function union(ranges: readonly Range[]): Range[] {
  const joined: Range[] = [];
  for (const range of ranges.toSorted((a, b) => a.after - b.after)) {
    const last = joined.at(-1);
    if (last && range.after <= last.through) {
      last.through = Math.max(last.through, range.through);
      last.count = Math.min(last.count + range.count, last.through - last.after);
    } else joined.push({ ...range });
  }
  return joined;
}
