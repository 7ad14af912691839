import { type Clock, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Awaitable } from "../contract.ts";
import type { ParameterConfig } from "./config.ts";

const PROBE_EVERY_MS = 30 * SECOND;
const PROBE_TIMEOUT_MS = 2 * SECOND;
const TOO_MANY_REQUESTS = 429;

interface Parts {
  clock: Clock;
  logger: Logger;
}

/** One of `source.parameters`. It stands in a statement's values until the statement is run. */
export class Setting {
  #askedAt = Number.NEGATIVE_INFINITY;
  #answer = Promise.resolve(false);

  constructor(
    readonly name: string,
    readonly config: ParameterConfig,
  ) {}

  /** A probe is asked when its answer is needed and is no longer fresh, so nothing runs in between. */
  value(parts: Parts): Awaitable<string | number | boolean> {
    if (this.config.type !== "probe") return this.config.value;
    const now = parts.clock.now();
    if (Math.abs(now - this.#askedAt) >= PROBE_EVERY_MS) {
      this.#askedAt = now;
      const last = this.#answer;
      this.#answer = isOpen(this.config.url).catch((error) => {
        const fields = { parameter: this.name, error: messageOf(error.cause ?? error) };
        parts.logger.warn(
          fields,
          "a probe got no answer; it keeps its last one, or is false if it has had none",
        );
        return last;
      });
    }
    return this.#answer;
  }
}

async function isOpen(url: string): Promise<boolean> {
  const { status, body } = await fetch(url, {
    redirect: "manual",
    headers: { connection: "close" },
    signal: AbortSignal.timeout(PROBE_TIMEOUT_MS),
  });
  await body?.cancel();
  // A proxy answers so for an app that is down or busy.
  if (status >= 500 || status === TOO_MANY_REQUESTS) throw new Error(`HTTP ${status}`);
  return status === 200;
}
