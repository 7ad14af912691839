import { SECOND } from "../../../runtime/clock.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { markUnreachable } from "../../unreachable.ts";
import { type Tls, type TlsAttempt, tlsAttempts } from "../url/tls.ts";
import { CONNECT_TIMEOUT, type Purpose, STATEMENT_TIMEOUT } from "./driver.ts";

const GROUPS = { access: "access", locate: "access", sweep: "sweep", tool: "tool" } as const;
const CONNECTIONS = { access: 4, sweep: 3, tool: 2 };
/** The server gives up on a query by itself. This is for a connection that has gone silent. */
const SILENCE_MS = STATEMENT_TIMEOUT + CONNECT_TIMEOUT;

export interface Pool<Connection> {
  connect(): Promise<Connection>;
  end(): Promise<void>;
}

/** A server's connections, in three small groups, so that sweeps and tools never hold up an access check. */
export abstract class ServerDriver<Url extends { tls: Tls }, Connection> {
  /** Each group has a pool for each way to connect that the URL permits. The one that worked last comes first. */
  readonly #groups = new Map<string, Promise<Pool<Connection>[]>>();
  readonly #running = new Set<AbortController>();

  constructor(protected readonly url: Url) {}

  /** A pool whose connections are made in one way, with TLS or without. */
  protected abstract openPool(tls: TlsAttempt | false, connections: number): Promise<Pool<Connection>>;
  /** Whether a server that has failed like this with TLS may take a connection without, or the reverse. */
  protected abstract isWrongWay(error: unknown): boolean;
  protected abstract hangUp(connection: Connection): void;

  /** Runs `work`, which must release its connection. Closing, or a long silence, rejects this and hangs up. */
  protected use<Answer>(
    purpose: Purpose,
    work: (connection: Connection) => Promise<Answer>,
  ): Promise<Answer> {
    const run = new AbortController();
    this.#running.add(run);
    const giveUp = () =>
      run.abort(markUnreachable(new Error(`the database did not answer in ${SILENCE_MS / SECOND} seconds`)));
    const timeout = setTimeout(giveUp, SILENCE_MS);
    const connectAndWork = async (pools: Pool<Connection>[]): Promise<Answer> => {
      const connection = await this.#connect(pools).catch((error) => Promise.reject(markUnreachable(error)));
      // On a connection that is hung up, the work fails at once, and still releases it.
      if (run.signal.aborted) this.hangUp(connection);
      run.signal.addEventListener("abort", () => this.hangUp(connection));
      return work(connection);
    };
    return new Promise<Answer>((resolve, reject) => {
      run.signal.addEventListener("abort", () => reject(run.signal.reason));
      this.#poolsOf(GROUPS[purpose]).then(connectAndWork).then(resolve, reject);
    }).finally(() => {
      clearTimeout(timeout);
      this.#running.delete(run);
    });
  }

  async close(): Promise<void> {
    for (const run of this.#running) run.abort(new Error("the source is closed"));
    const end = async (pools: Promise<Pool<Connection>[]>) =>
      Promise.all((await pools).map((pool) => pool.end()));
    await Promise.allSettled(Array.from(this.#groups.values(), end));
  }

  #poolsOf(group: keyof typeof CONNECTIONS): Promise<Pool<Connection>[]> {
    const open = async () =>
      Promise.all(tlsAttempts(this.url.tls).map((tls) => this.openPool(tls, CONNECTIONS[group])));
    const pools = this.#groups.get(group) ?? open();
    this.#groups.set(group, pools);
    // A certificate's file that is missing now may be there next time.
    pools.catch(() => this.#groups.delete(group));
    return pools;
  }

  async #connect(pools: Pool<Connection>[]): Promise<Connection> {
    const [first, second] = pools as [Pool<Connection>, Pool<Connection>?];
    try {
      return await first.connect();
    } catch (error) {
      if (!second || !this.isWrongWay(error)) throw error;
      // Swapped even if the other way then fails: MySQL blocks a machine, the app with it, after 100 dropped handshakes.
      if (hasNoTls(error)) pools.splice(0, 2, second, first);
      // "No TLS here" explains nothing, if the way without it was tried too.
      const connection = await second
        .connect()
        .catch((other) => Promise.reject(hasNoTls(other) ? error : other));
      pools.splice(0, 2, second, first);
      return connection;
    }
  }
}

function hasNoTls(error: unknown): boolean {
  return /does not support (SSL|secure)/.test(messageOf(error));
}
