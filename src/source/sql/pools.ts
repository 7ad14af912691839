import type { Purpose } from "./driver.ts";

const LANES = { access: "access", locate: "access", sweep: "sweep", tool: "tool" } as const;
const CONNECTIONS = { access: 4, sweep: 3, tool: 2 };

/** A server's connections, in three small pools, so that sweeps and tools never queue an access check. */
export class Pools<Pool extends { end(): Promise<void> }> {
  readonly #pools = new Map<string, Promise<Pool>>();
  readonly #interrupts = new Set<() => void>();

  constructor(private readonly open: (connections: number) => Promise<Pool>) {}

  for(purpose: Purpose): Promise<Pool> {
    const lane = LANES[purpose];
    const pool = this.#pools.get(lane) ?? this.open(CONNECTIONS[lane]);
    this.#pools.set(lane, pool);
    return pool;
  }

  /** Runs `work`, which `close` interrupts and does not wait for. */
  async busy<Answer>(interrupt: () => void, work: () => Promise<Answer>): Promise<Answer> {
    this.#interrupts.add(interrupt);
    try {
      return await work();
    } finally {
      this.#interrupts.delete(interrupt);
    }
  }

  async close(): Promise<void> {
    for (const interrupt of this.#interrupts) interrupt();
    await Promise.allSettled(Array.from(this.#pools.values(), async (pool) => (await pool).end()));
  }
}
