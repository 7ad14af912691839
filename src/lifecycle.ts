import type { Core } from "./core.ts";
import type { Cancel } from "./runtime/clock.ts";
import { messageOf } from "./runtime/errors.ts";
import { type Cleaner, clean } from "./store/retention.ts";
import { resumeSubscriptions } from "./webhooks/subscriptions/resume.ts";
import { endDisconnected } from "./webhooks/subscriptions/review.ts";

const CLEAN_SECONDS = 300;
const RENEW_SECONDS = 60;

/** Starts and stops the background work of the one server that holds the data folder. */
export class Lifecycle {
  readonly #stopping = new AbortController();
  readonly #schedules: Cancel[] = [];
  readonly #chores = new Set<Promise<void>>();
  #isReady = false;

  constructor(
    private readonly core: Core,
    private readonly cleaners: Cleaner[],
  ) {
    const { history, connections, subscriptions, followers, store } = core;
    history.beginEpoch();
    resumeSubscriptions(core);
    const review = (connectionId: string): void => {
      const owner = { connectionId, subject: connections.find(connectionId)?.subject ?? null };
      const made = subscriptions.ofOwner(owner).filter((one) => one.connectionId === connectionId);
      endDisconnected(subscriptions, core.findCaller, made);
      store.afterCommit(() => followers.nudge());
    };
    core.writes.endAbandoned();
    core.approvals.endAbandoned();
    connections.onRevoke(review);
    connections.onChange(review);
    core.members.onSuspend = () => this.#dropDisconnected();
  }

  /** Whether every event type has had its first sweep attempted, and the server is not stopping. */
  get isReady(): boolean {
    return this.#isReady && !this.isStopping;
  }

  get isStopping(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** After a change of config the server `wasReady`, and stays so. */
  async start({ wasReady = false } = {}): Promise<void> {
    this.#isReady = wasReady;
    const { core } = this;
    const { settings, store, clock, subscriptions } = core;
    const { signal } = this.#stopping;
    core.accounts.start();
    core.questions.start();
    core.coalescer.start();
    core.causes.start();
    core.sender.start();

    let seenVersion: number | undefined;
    this.#every(1, "notice revocations", () => {
      const version = store.dataVersion();
      if (version === seenVersion) return;
      this.#dropDisconnected();
      seenVersion = version;
    });
    this.#every(1, "notice pauses and discards", () => core.pauses.noticeChanges());
    this.#every(1, "send approved calls", () => core.approvedCalls.sendDue());
    this.#every(settings.sweepSeconds, "sweep for retries", () => {
      core.sender.sweep();
      subscriptions.endLapsed(subscriptions.all());
    });
    // Also at once, which binds the credentials that were made while the host could not answer.
    void this.#every(settings.sweepSeconds, "check who has left", () => core.members.review(signal))();
    this.#every(RENEW_SECONDS, "renew linked tokens", () => core.accounts.renewals.renewDue(signal));
    this.#every(CLEAN_SECONDS, "clean the store", () => clean(store, this.cleaners, clock.now(), signal));

    await core.sweeper.start();
    this.#isReady = true;
  }

  async stop(): Promise<void> {
    const { core } = this;
    this.#stopping.abort();
    for (const cancel of this.#schedules) cancel();
    core.coalescer.stop();
    core.causes.stop();
    core.followers.stop();
    const stopped = Promise.all([
      core.sweeper.stop(),
      core.questions.stop(),
      core.sender.stop(),
      core.approvedCalls.stop(),
      core.accounts.renewals.settle(),
      core.watchList.writeSent(),
      ...this.#chores,
    ]);
    core.access.close();
    core.api?.close();
    await Promise.all([stopped, core.upstream?.close()]);
    core.checkpoint.stop();
  }

  #dropDisconnected(): void {
    const { followers, subscriptions, findCaller } = this.core;
    followers.nudge();
    endDisconnected(subscriptions, findCaller);
  }

  /** Schedules a chore, and returns what runs it now. */
  #every(seconds: number, chore: string, work: () => void | Promise<void>): () => Promise<void> {
    const { clock, logger } = this.core;
    const run = (): Promise<void> => {
      const running = Promise.resolve()
        .then(work)
        .catch((error) => logger.error({ error: messageOf(error) }, `cannot ${chore}`))
        .finally(() => this.#chores.delete(running));
      this.#chores.add(running);
      return running;
    };
    this.#schedules.push(clock.every(seconds, run));
    return run;
  }
}
