import { Alarm } from "../../runtime/alarm.ts";
import { MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { TokenBucket } from "../../runtime/token-bucket.ts";

const MIN_PER_SECOND = 10;
const FIRST_GROWTH = 0.1;
/** A pace is forgotten this long after the last wait that the origin asked for. */
const MEMORY_MS = MINUTE;
const MIN_TICK_MS = 10;

/**
 * Finds the rate that one origin accepts. After a second in which it said "too many", the rate is what it did
 * accept. After each second in which senders waited and none was turned away, the rate grows: by a tenth, then a
 * fifth, and so on up to double. Only those who have been turned away keep to the rate, so one busy path cannot
 * slow its neighbours.
 *
 * An origin takes 100 of 1,000 POSTs and refuses 900. Those 900 then go at 100 a second, then 110, then 100 again.
 */
export class Pace<Sender> {
  readonly #paced = new Set<Sender>();
  readonly #waiting = new Set<Sender>();
  readonly #permitted = new Set<Sender>();
  readonly #tick: Alarm;
  readonly #bucket: TokenBucket;
  #second = { startedAt: Number.NEGATIVE_INFINITY, accepted: 0, acceptedBefore: 0, refused: 0 };
  #perSecond = MIN_PER_SECOND;
  #growth = FIRST_GROWTH;
  #forgetAt = 0;

  constructor(
    private readonly clock: MonotonicClock,
    private readonly onPermit: (sender: Sender) => void,
  ) {
    this.#tick = new Alarm(clock, () => this.#permitWaiting());
    this.#bucket = new TokenBucket(clock, () => ({
      burst: Math.max(MIN_PER_SECOND, this.#perSecond / 10),
      perSecond: this.#perSecond,
    }));
  }

  /** Whether the sender may POST now. If not, it is put in line, and `onPermit` tells when. */
  permits(sender: Sender): boolean {
    if (!this.#paced.has(sender) || this.#permitted.has(sender)) return true;
    if (this.#waiting.size === 0 && this.#takeToken()) {
      this.#permitted.add(sender);
      return true;
    }
    this.#waiting.add(sender);
    this.#setTick();
    return false;
  }

  /** About how long a sender that is in line may have to wait. */
  delayMs(sender: Sender): number {
    return this.#waiting.has(sender) ? (this.#waiting.size / this.#perSecond) * SECOND : 0;
  }

  notePost(sender: Sender): void {
    this.#permitted.delete(sender);
  }

  noteAccepted(): void {
    this.#roll();
    this.#second.accepted++;
  }

  noteRefused(sender: Sender, waitMs: number): void {
    this.#roll();
    this.#second.refused++;
    this.#paced.add(sender);
    this.#forgetAt = Math.max(this.#forgetAt, this.clock.elapsed() + waitMs + MEMORY_MS);
  }

  forget(sender: Sender): void {
    for (const set of [this.#paced, this.#waiting, this.#permitted]) set.delete(sender);
    if (this.#waiting.size === 0) this.#tick.clear();
  }

  #permitWaiting(): void {
    for (const sender of this.#waiting) {
      if (!this.#takeToken()) break;
      this.#waiting.delete(sender);
      this.#permitted.add(sender);
      this.onPermit(sender);
    }
    if (this.#waiting.size > 0) this.#setTick();
  }

  #setTick(): void {
    if (!this.#tick.isSet) this.#tick.set(Math.max(MIN_TICK_MS, SECOND / this.#perSecond));
  }

  #takeToken(): boolean {
    this.#roll();
    return this.#bucket.take();
  }

  /** Once a second is over, sets the rate by how that second went. */
  #roll(): void {
    const now = this.clock.elapsed();
    const { startedAt, accepted, acceptedBefore, refused } = this.#second;
    if (now - startedAt < SECOND) return;
    if (refused > 0) {
      // The origin's seconds are not ours: what it accepted of a burst may have fallen in our second before.
      this.#perSecond = Math.max(MIN_PER_SECOND, accepted, acceptedBefore);
      this.#growth = FIRST_GROWTH;
    } else if (this.#waiting.size > 0) {
      this.#perSecond *= 1 + this.#growth;
      this.#growth = Math.min(1, 2 * this.#growth);
    } else if (now > this.#forgetAt) this.#paced.clear();
    const isNext = now - startedAt < 2 * SECOND;
    this.#second = { startedAt: now, accepted: 0, acceptedBefore: isNext ? accepted : 0, refused: 0 };
  }
}
