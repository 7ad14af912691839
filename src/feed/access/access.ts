import { type Clock, isWithin, MINUTE, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { throttledWarn } from "../../runtime/rate-limit.ts";
import type { EventLog } from "../log.ts";
import { HostUnavailable } from "../refusal.ts";
import { AccessCheck, type Ask, type Host } from "./check.ts";

/** Deliveries that leave together may share answers for this long. */
const SHARE_MS = 400;
/** An answer is never acted on later than this. */
export const ANSWER_LIFE_MS = 500;
const HOST_DEADLINE_MS = 20 * SECOND;
const STOPPING = "Wakeline is stopping";

type Parts = Host & { log: EventLog; clock: Clock; logger: Logger };

/** The only way to the host's answers about who may see what. */
export class Access {
  readonly #waiting = new Set<(cause: unknown) => void>();
  readonly #warn: Logger["warn"];
  #shared: AccessCheck | undefined;
  #closed = false;

  constructor(private readonly parts: Parts) {
    this.#warn = throttledWarn(parts, MINUTE);
  }

  /** A round of questions that reuses no earlier answer. Each request gets its own. */
  newCheck(): AccessCheck {
    return new AccessCheck(this.parts, this.ask, this.parts.log.head, this.parts.clock.now());
  }

  /** A round shared by background work. It began a moment ago, and after event `seq` was recorded. */
  shared(seq: number): AccessCheck {
    const last = this.#shared;
    if (last && last.head >= seq && !this.isStale(last)) return last;
    this.#shared = this.newCheck();
    return this.#shared;
  }

  isStale({ startedAt }: AccessCheck): boolean {
    return !isWithin(this.parts.clock, startedAt, SHARE_MS);
  }

  /** How long a slow host has kept a round that was fresh when it was taken up. */
  delayOf({ startedAt }: AccessCheck): number {
    return Math.min(Math.max(this.parts.clock.now() - startedAt - SHARE_MS, 0), HOST_DEADLINE_MS);
  }

  /** Ends the shared round, so that a replay which begins now is not judged by an earlier no. */
  forgetShared(): void {
    this.#shared = undefined;
  }

  readonly ask: Ask = (question) =>
    new Promise((resolve, reject) => {
      if (this.#closed) return reject(new HostUnavailable(STOPPING));
      const settle = (): boolean => {
        clearTimeout(deadline);
        return this.#waiting.delete(fail);
      };
      const fail = (cause: unknown): void => {
        if (!settle()) return;
        if (!this.#closed) this.#warn({ error: messageOf(cause) }, "the host cannot answer; deliveries wait");
        reject(new HostUnavailable(cause));
      };
      const deadline = setTimeout(() => fail(new Error("the host did not answer in time")), HOST_DEADLINE_MS);
      this.#waiting.add(fail);
      Promise.resolve()
        .then(question)
        .then((answer) => settle() && resolve(answer), fail);
    });

  /** Gives up on open questions, so that a host that hangs cannot hold up a stop. */
  close(): void {
    this.#closed = true;
    for (const fail of this.#waiting) fail(STOPPING);
  }
}
