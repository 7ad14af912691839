import type { Causes } from "../agents/causes.ts";
import { Alarm } from "../runtime/alarm.ts";
import { type Cancel, SECOND } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { type Pace, Pacer, Urgency } from "../runtime/pacer.ts";
import type { TimeAccount, TimeShare } from "../runtime/time-share.ts";
import type { EventKind } from "../source/catalog.ts";
import { type Detection, isList } from "../source/detection.ts";
import { isUnreachable } from "../source/unreachable.ts";
import { sweepCustom } from "./custom.ts";
import { RowDetector } from "./rows/detector.ts";
import { Snapshot } from "./snapshot.ts";
import { beginSweep, type Detector, type SweepParts } from "./sweep.ts";

/** Once looks find new rows, a start waits this long for the first comparison, which then slows to its share. */
const START_WAIT_MS = 5 * SECOND;

export interface WatcherParts
  extends Pick<SweepParts, "store" | "recorder" | "holds" | "clock" | "logger" | "signal"> {
  causes: Causes;
  shares: { all: TimeShare; background: TimeShare };
}

/** The recurring sweeps, or the recurring looks, of one event type. */
interface Job {
  pacer: Pacer;
  /** Whatever happened before this time has been found. */
  coveredUntil?: number;
  error: string | null;
  /** The schedule or a caller has asked for its next run, so that run's outcome is stored even if it is unchanged. */
  isThorough: boolean;
}

/** Watches the host for one event type: decides when its detector runs, and notes how that went. */
export class TypeWatcher {
  readonly #snapshot: Snapshot;
  readonly #detector: Detector;
  readonly #sweeps: Job;
  readonly #looks: Job | undefined;
  readonly #scheduledUrgency: Urgency;
  readonly #again: Alarm;
  #onWatching = (): void => {};
  #logged: string | null = null;
  #saved: string | null | undefined;

  constructor(
    private readonly parts: WatcherParts,
    private readonly kind: EventKind,
    detection: Detection,
  ) {
    const { store, clock, shares } = parts;
    const snapshot = new Snapshot(store, kind.name);
    const detector: Detector =
      detection.mode === "custom"
        ? { sweep: (sweep) => sweepCustom(sweep, detection) }
        : new RowDetector({ kind, snapshot, clock }, detection);
    const table = detection.mode === "custom" ? undefined : detection.table;
    this.#snapshot = snapshot;
    this.#detector = detector;
    this.#scheduledUrgency = table ? Urgency.background : isList(detection) ? Urgency.prompt : Urgency.now;
    const accounts = [shares.all.join(), ...(table ? [shares.background.join()] : [])];
    this.#sweeps = this.#job(accounts, (sweep, isThorough) => detector.sweep(sweep, isThorough));
    this.#looks = table?.cursor && this.#job([shares.all.join()], async (sweep) => detector.look?.(sweep));
    this.#again = new Alarm(clock, () => {
      this.onChange();
      void this.#sweeps.pacer.request(Urgency.prompt);
    });
  }

  /** Resolves once the first sweep has been attempted, or new rows are found while a long one goes on. */
  start(): Promise<void> {
    let cancel: Cancel | undefined;
    return new Promise<void>((resolve) => {
      this.#onWatching = () => {
        cancel ??= this.parts.clock.after(START_WAIT_MS, () => {
          this.#sweeps.pacer.slowDown();
          resolve();
        });
      };
      void this.sweepNow().then(resolve);
    }).finally(() => {
      this.#onWatching = () => {};
      cancel?.();
    });
  }

  /** Resolves after a sweep that began after this call, whatever that costs the host. */
  sweepNow(): Promise<void> {
    return this.#request(this.#sweeps, Urgency.now);
  }

  /** A source in code is swept as often as the config says. A database or a list waits if its share of time is used up. */
  onSchedule(): Promise<void> {
    return this.#request(this.#sweeps, this.#scheduledUrgency);
  }

  /** While a sweep waits for its share of time: looks for new rows, and shows that this type has not stalled. */
  async keepAlive(): Promise<void> {
    if (!this.#sweeps.pacer.isResting) return;
    if (this.#looks && this.#shortcut() !== "none") await this.#request(this.#looks, Urgency.prompt);
    else await this.#save(false);
  }

  onChange(): void {
    const shortcut = this.#shortcut();
    const wanted: [Job | undefined, Urgency][] = [
      [shortcut === "none" ? undefined : this.#looks, Urgency.prompt],
      [this.#sweeps, shortcut === "good" ? Urgency.background : Urgency.prompt],
    ];
    for (const [job, urgency] of wanted) {
      // No change was reported between the last run and this one, so everything until now has been found.
      if (job?.pacer.isIdle && job.coveredUntil !== undefined && job.error === null)
        job.coveredUntil = this.parts.clock.now();
      void job?.pacer.request(urgency);
    }
  }

  async stop(): Promise<void> {
    this.#again.clear();
    await Promise.all([this.#sweeps.pacer.stop(), this.#looks?.pacer.stop()]);
  }

  #shortcut() {
    // After a look has failed, the next waits for a sweep, which brings the cursor's marks up to date.
    return this.#looks?.error ? "none" : (this.#detector.shortcut?.() ?? "none");
  }

  #request(job: Job, urgency: Urgency): Promise<void> {
    job.isThorough = true;
    return job.pacer.request(urgency);
  }

  #job(accounts: TimeAccount[], detect: Detector["sweep"]): Job {
    const pacer = new Pacer(this.parts.clock, accounts, (pace) => this.#run(job, pace, detect));
    const job: Job = { pacer, error: null, isThorough: false };
    return job;
  }

  async #run(job: Job, pace: Pace, detect: Detector["sweep"]): Promise<void> {
    const { store, clock, signal } = this.parts;
    const { kind } = this;
    const { isThorough } = job;
    const began = clock.now();
    const noteSwept = this.parts.causes.beginSweep(kind.name, { isLook: job === this.#looks });
    job.isThorough = false;
    try {
      job.coveredUntil ??= store.table("sweeps").find({ name: kind.name })?.succeededAt ?? began;
      const sweep = beginSweep({
        ...this.parts,
        kind,
        snapshot: this.#snapshot,
        pace,
        coveredUntil: job.coveredUntil,
        againAt: (at) => signal.aborted || this.#again.shorten(at - clock.now()),
        onWatching: this.#onWatching,
      });
      await unlessAborted(detect(sweep, isThorough), signal);
      job.error = null;
    } catch (error) {
      job.error = messageOf(error);
      // Waiting for an unreachable host puts no load on it. Resting for that time would only delay the events after an outage.
      if (isUnreachable(error)) pace.skip();
    }
    if (signal.aborted) return;
    if (job.error === null) {
      job.coveredUntil = began;
      noteSwept();
      // A sweep begins with a look of its own.
      if (this.#looks)
        Object.assign(this.#looks, {
          error: null,
          coveredUntil: Math.max(began, this.#looks.coveredUntil ?? 0),
        });
    }
    // A busy host is swept many times a second, and each write here would cost a disk flush.
    if (isThorough || this.#error() !== this.#saved) await this.#save(true);
  }

  /** Stores how the last sweep went, for the operator and for the next start. */
  async #save(hasRun: boolean): Promise<void> {
    const { store, clock, logger } = this.parts;
    const { name } = this.kind;
    let error = this.#error();
    const attemptedAt = clock.now();
    const success = hasRun && error === null && { succeededAt: attemptedAt };
    const outcome = { name, attemptedAt, error, ...success };
    try {
      await store.commit(() => store.table("sweeps").upsert(outcome));
      this.#saved = error;
    } catch (failure) {
      error ??= messageOf(failure);
      this.#saved = undefined;
    }
    if (error === this.#logged) return;
    this.#logged = error;
    if (error === null) logger.info({ event: name }, "sweeps work again");
    else logger.error({ event: name, error }, "cannot sweep; trying again");
  }

  #error(): string | null {
    return this.#sweeps.error ?? this.#looks?.error ?? null;
  }
}

// A host that hangs must not hold up a stop. The sweep that is left behind ends at its next step.
function unlessAborted(work: Promise<void>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const abandon = (): void => resolve();
    signal.addEventListener("abort", abandon);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abandon));
  });
}
