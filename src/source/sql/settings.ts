// A setting is one of `source.parameters`: a fixed value, or a probe of the host app. A probe that gets no answer
// is neither true nor false, nor what it was before. A query that uses it is run both ways: where the rows are the
// same the probe does not matter, and otherwise the query has no answer either. So with `owner = :subject OR :open`,
// owners go on getting their events while the app is down, and only those of visitors are held.
import { setTimeout as sleep } from "node:timers/promises";
import { expiry, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Awaitable } from "../contract.ts";
import type { ParameterConfig } from "./config.ts";
import type { Result } from "./drivers/driver.ts";
import { readable } from "./values.ts";

const PROBE_EVERY_MS = 30 * SECOND;
const PROBE_RETRY_MS = 2 * SECOND;
const PROBE_TIMEOUT_MS = 2 * SECOND;
/** How long queries wait for a probe that failed last time, so that an app that hangs does not slow them all. */
const RETRY_PATIENCE_MS = 250;
const TOO_MANY_REQUESTS = 429;

interface Parts {
  clock: MonotonicClock;
  logger: Logger;
}

/** A compiled statement holds the Setting itself, which is replaced by its value each time that the statement is run. */
export class Setting {
  #isOld = (): boolean => true;
  #answer: Awaitable<boolean | undefined>;
  #isFailing = false;

  constructor(
    readonly name: string,
    readonly config: ParameterConfig,
  ) {}

  /** `undefined` for a probe without an answer. A probe is asked only when a query needs it, and never on a timer. */
  value(parts: Parts): Awaitable<string | number | boolean | undefined> {
    if (this.config.type !== "probe") return this.config.value;
    if (this.#isOld()) {
      this.#isOld = () => false;
      const asked = this.#ask(this.config.url, parts);
      this.#answer = this.#isFailing ? Promise.race([asked, sleep(RETRY_PATIENCE_MS, undefined)]) : asked;
    }
    return this.#answer;
  }

  async #ask(url: string, { clock, logger }: Parts): Promise<boolean | undefined> {
    this.#answer = await isOpen(url).catch((error) => {
      const fields = { parameter: this.name, error: messageOf(error.cause ?? error) };
      if (!this.#isFailing) logger.warn(fields, "a probe got no answer; what depends on it is held");
      return undefined;
    });
    this.#isFailing = this.#answer === undefined;
    this.#isOld = expiry(clock, this.#isFailing ? PROBE_RETRY_MS : PROBE_EVERY_MS);
    return this.#answer;
  }
}

/** Runs a statement with the present value of each setting. Throws if its rows depend on a probe without an answer. */
export async function runWithSettings(
  parameters: readonly unknown[],
  parts: Parts,
  run: (filled: readonly unknown[]) => Promise<Result>,
): Promise<Result> {
  const setting = parameters.find((value) => value instanceof Setting);
  if (!setting) return run(parameters);
  const filledWith = (value: unknown): unknown[] => parameters.map((old) => (old === setting ? value : old));
  const runWith = (value: unknown): Promise<Result> => runWithSettings(filledWith(value), parts, run);

  const value = await setting.value(parts);
  if (value !== undefined) return runWith(value);
  const [ifTrue, ifFalse] = [await runWith(true), await runWith(false)];
  if (distinctRows(ifTrue) === distinctRows(ifFalse)) return ifFalse;
  throw new Error(`the probe :${setting.name} has no answer, and this query's rows depend on it`);
}

function distinctRows({ rows }: Result): string {
  return [...new Set(rows.map((row) => JSON.stringify(row.map(readable))))].sort().join();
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
