import type { Cancel, Clock } from "./clock.ts";

/** Timers that are all given up at once. What waits for one then never goes on. */
export class Timers {
  isStopped = false;
  readonly #cancels = new Set<Cancel>();

  constructor(private readonly clock: Clock) {}

  after(ms: number, task: () => void): Cancel {
    if (this.isStopped) return () => {};
    const stop = this.clock.after(ms, () => this.#cancels.delete(cancel) && task());
    const cancel = (): void => void (this.#cancels.delete(cancel) && stop());
    this.#cancels.add(cancel);
    return cancel;
  }

  pause(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  stop(): void {
    this.isStopped = true;
    for (const cancel of this.#cancels) cancel();
  }
}
