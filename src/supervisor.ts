// Holds the data folder's lock, and the one instance that works on the store. It can wait for the lock, as a new
// process must in a rolling deploy, and it can swap the instance for one with another config. Two instances never
// work at once, and the lock is not let go between them.
//
// Example of a swap: a tool call is under way, and a poll arrives. The poll waits. The call finishes, the old instance
// closes and the new one opens. The poll is answered under the new config.
import { setTimeout as sleep } from "node:timers/promises";
import { type Instance, openInstance, type Setup } from "./instance.ts";
import { ListChanges } from "./mcp/listen.ts";
import { SECOND } from "./runtime/clock.ts";
import { within } from "./runtime/deadline.ts";
import { messageOf, UsageError } from "./runtime/errors.ts";
import { dataDirInUse, tryLockDataDir, type Unlock } from "./store/lock.ts";

const TRY_LOCK_MS = 100;
/** How long a swap waits for the requests under way. It is longer than a write to the app takes. */
const DRAIN_MS = 30 * SECOND;

export class Supervisor {
  /** Undefined until the lock is ours, and while a swap that failed cannot open the store again. */
  instance: Instance | undefined;
  /** Resolves when there is an instance, and rejects when the wait for one is over. */
  #opened = Promise.resolve();
  readonly #listChanges = new ListChanges(
    ({ connectionId, expiresAt }) =>
      this.instance?.core.findCaller(connectionId) !== undefined &&
      this.setup.clock.now() < (expiresAt ?? Number.POSITIVE_INFINITY),
  );
  readonly #requests = new Set<Response | Promise<Response>>();
  #unlock: Unlock | undefined;
  #swapping: Promise<void> | undefined;
  #started: Promise<void> | undefined;
  #stopped: Promise<void> | undefined;

  constructor(
    public setup: Setup,
    waitForLockMs: number,
  ) {
    if (this.#tryOpen()) return;
    const { dataDir } = setup.settings;
    if (waitForLockMs === 0) throw dataDirInUse(dataDir);
    setup.logger.warn({ dataDir }, "another Wakeline is using the data folder; waiting to take over");
    const deadline = performance.now() + waitForLockMs;
    this.#keepTrying(TRY_LOCK_MS, () => {
      if (!this.#tryOpen() && performance.now() > deadline) throw dataDirInUse(dataDir);
    });
  }

  async fetch(request: Request): Promise<Response> {
    while (this.#swapping) await this.#swapping;
    if (!this.instance)
      return Response.json(
        { message: "Starting. Try again." },
        { status: 503, headers: { "retry-after": "1" } },
      );
    const answer = this.instance.fetch(request);
    this.#requests.add(answer);
    try {
      return await answer;
    } finally {
      this.#requests.delete(answer);
    }
  }

  /** The instance, once the lock is ours. */
  async ready(): Promise<Instance> {
    if (!this.instance) await this.#opened;
    this.refuseIfStopped();
    return this.instance as Instance;
  }

  async start(): Promise<void> {
    const { lifecycle } = await this.ready();
    this.#started ??= lifecycle.start();
    await this.#started;
  }

  /** Goes on under another config for the same data folder. If that cannot be opened, the old one goes on. */
  async swap(next: Setup): Promise<void> {
    const swapped = this.#swap(await this.ready(), next).finally(() => {
      this.#swapping = undefined;
    });
    this.#swapping = swapped.catch(() => {});
    await swapped;
  }

  stop(): Promise<void> {
    this.#stopped ??= this.#stop();
    return this.#stopped;
  }

  refuseIfStopped(): void {
    if (this.#stopped) throw new UsageError("This Wakeline has been stopped. Create a new one.");
  }

  /** Calls `tryOpen` until there is an instance, or until it throws. */
  #keepTrying(everyMs: number, tryOpen: () => void): void {
    const open = async (): Promise<void> => {
      while (!this.instance) {
        await sleep(everyMs);
        this.refuseIfStopped();
        tryOpen();
      }
    };
    this.#opened = open();
    // Whoever calls start() or emit() is told.
    this.#opened.catch(() => {});
  }

  #tryOpen(): boolean {
    const unlock = tryLockDataDir(this.setup.settings.dataDir);
    if (!unlock) return false;
    try {
      this.instance = openInstance(this.setup, this.#listChanges);
    } catch (error) {
      unlock();
      throw error;
    }
    this.#unlock = unlock;
    return true;
  }

  async #swap(old: Instance, next: Setup): Promise<void> {
    // Streams and waits would never finish by themselves. Their clients come back with a cursor.
    old.core.followers.stop();
    await within(DRAIN_MS, Promise.allSettled(this.#requests));
    const wasReady = old.lifecycle.isReady;
    await old.close();
    this.instance = undefined;
    try {
      this.#resume(next, wasReady);
    } catch (error) {
      this.#fallBack(wasReady);
      this.#keepTrying(SECOND, () => this.#fallBack(wasReady));
      throw error;
    }
    const { source } = this.setup;
    this.setup = next;
    this.#listChanges.announce();
    // Requests need not wait for this. A module may hand out the same source again.
    if (source !== next.source) Promise.resolve(source.close?.()).catch(() => {});
  }

  #resume(setup: Setup, wasReady: boolean): void {
    this.instance = openInstance(setup, this.#listChanges);
    this.#started = this.instance.lifecycle.start({ wasReady });
  }

  /** Opening writes to the store, so a full disk or another process's lock keeps the old config out as well. */
  #fallBack(wasReady: boolean): void {
    try {
      this.#resume(this.setup, wasReady);
    } catch (error) {
      this.setup.logger.error({ error: messageOf(error) }, "cannot open the store; trying again");
    }
  }

  async #stop(): Promise<void> {
    if (this.#swapping) await this.#swapping;
    this.#listChanges.close();
    await this.instance?.close();
    this.#unlock?.();
    await this.setup.source.close?.();
  }
}
