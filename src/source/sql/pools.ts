import { SECOND } from "../../runtime/clock.ts";
import { CONNECT_TIMEOUT, type Purpose, STATEMENT_TIMEOUT } from "./driver.ts";

const LANES = { access: "access", locate: "access", sweep: "sweep", tool: "tool" } as const;
const CONNECTIONS = { access: 4, sweep: 3, tool: 2 };
/** The server gives up on a query by itself. This is for a connection that has gone silent. */
const SILENCE_MS = STATEMENT_TIMEOUT + CONNECT_TIMEOUT;

/** A server's connections, in three small pools, so that sweeps and tools never queue an access check. */
export class Pools<Pool extends { end(): Promise<void> }> {
  readonly #pools = new Map<string, Promise<Pool>>();
  readonly #running = new Set<AbortController>();

  constructor(private readonly open: (connections: number) => Promise<Pool>) {}

  /** Runs `work` with a pool. Closing, or a long silence, rejects it and tells it through `closed` to hang up. */
  use<Answer>(purpose: Purpose, work: (pool: Pool, closed: AbortSignal) => Promise<Answer>): Promise<Answer> {
    const lane = LANES[purpose];
    const pool = this.#pools.get(lane) ?? this.open(CONNECTIONS[lane]);
    this.#pools.set(lane, pool);
    const run = new AbortController();
    this.#running.add(run);
    const giveUp = () =>
      run.abort(new Error(`the database did not answer in ${SILENCE_MS / SECOND} seconds`));
    const timeout = setTimeout(giveUp, SILENCE_MS);
    return new Promise<Answer>((resolve, reject) => {
      run.signal.addEventListener("abort", () => reject(run.signal.reason));
      pool.then((opened) => work(opened, run.signal)).then(resolve, reject);
    }).finally(() => {
      clearTimeout(timeout);
      this.#running.delete(run);
    });
  }

  async close(): Promise<void> {
    for (const run of this.#running) run.abort(new Error("the source is closed"));
    await Promise.allSettled(Array.from(this.#pools.values(), async (pool) => (await pool).end()));
  }
}
