import { SECOND } from "../../../runtime/clock.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { markUnreachable } from "../../unreachable.ts";
import { CONNECT_TIMEOUT, type Purpose, STATEMENT_TIMEOUT } from "./driver.ts";

const GROUPS = { access: "access", locate: "access", sweep: "sweep", tool: "tool" } as const;
const CONNECTIONS = { access: 4, sweep: 3, tool: 2 };
/** The server gives up on a query by itself. This is for a connection that has gone silent. */
const SILENCE_MS = STATEMENT_TIMEOUT + CONNECT_TIMEOUT;

/** A pool for each way to connect that the URL permits, as `sslmode=prefer` permits two. */
export class FallbackPool<Pool extends { end(): Promise<void> }> {
  /** The one that worked last comes first. */
  #pools: Pool[];

  constructor(
    pools: Pool[],
    /** Whether the server may take the other way, after it has failed like this. */
    private readonly isWrongWay: (error: unknown) => boolean,
  ) {
    this.#pools = pools;
  }

  connect<Connection>(from: (pool: Pool) => Promise<Connection>): Promise<Connection> {
    return this.#eitherWay(from).catch((error) => Promise.reject(markUnreachable(error)));
  }

  async #eitherWay<Connection>(from: (pool: Pool) => Promise<Connection>): Promise<Connection> {
    const [first, second] = this.#pools as [Pool, Pool?];
    try {
      return await from(first);
    } catch (error) {
      if (!second || !this.isWrongWay(error)) throw error;
      // Also if the other way then fails: MySQL blocks a machine, the app with it, after 100 dropped handshakes.
      if (hasNoTls(error)) this.#pools = [second, first];
      const connection = await from(second).catch((other) => {
        // "No TLS here" explains nothing, if the way without it was tried too.
        throw hasNoTls(other) ? error : other;
      });
      this.#pools = [second, first];
      return connection;
    }
  }

  async end(): Promise<void> {
    await Promise.all(this.#pools.map((pool) => pool.end()));
  }
}

function hasNoTls(error: unknown): boolean {
  return /does not support (SSL|secure)/.test(messageOf(error));
}

/** A server's connections, in three small pools, so that sweeps and tools never queue an access check. */
export class Pools<Pool extends { end(): Promise<void> }> {
  readonly #pools = new Map<string, Promise<Pool>>();
  readonly #running = new Set<AbortController>();

  constructor(private readonly open: (connections: number) => Promise<Pool>) {}

  /** Runs `work` with a pool. Closing, or a long silence, rejects it and tells it through `closed` to hang up. */
  use<Answer>(purpose: Purpose, work: (pool: Pool, closed: AbortSignal) => Promise<Answer>): Promise<Answer> {
    const group = GROUPS[purpose];
    const pool = this.#pools.get(group) ?? this.open(CONNECTIONS[group]);
    this.#pools.set(group, pool);
    // A certificate's file that is missing now may be there next time.
    pool.catch(() => this.#pools.delete(group));
    const run = new AbortController();
    this.#running.add(run);
    const giveUp = () =>
      run.abort(markUnreachable(new Error(`the database did not answer in ${SILENCE_MS / SECOND} seconds`)));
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
