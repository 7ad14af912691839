import { ANSWER_LIFE_MS } from "../../feed/access/access.ts";
import type { MonotonicClock } from "../../runtime/clock.ts";

const FIRST = 4;
const MOST = 128;

/**
 * How many messages to check at once. A batch should be checked and sent within the life of its answers, so the
 * size follows the speed of the host and the receiver. Events that are refused take no time to send.
 */
export class BatchSize {
  value = FIRST;
  #readAt: number | undefined;

  constructor(private readonly clock: MonotonicClock) {}

  /** Only a full batch says anything about the size. */
  noteRead(count: number): void {
    this.#readAt = count === this.value ? this.clock.elapsed() : undefined;
  }

  /** The last of the batch has been sent, refused or put back. */
  noteEmptied(): void {
    if (this.#readAt === undefined) return;
    const tookMs = this.clock.elapsed() - this.#readAt;
    if (tookMs < ANSWER_LIFE_MS / 2) this.value = Math.min(2 * this.value, MOST);
    else if (tookMs > ANSWER_LIFE_MS) this.value = Math.ceil(this.value / 2);
    this.#readAt = undefined;
  }
}
