import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { SECOND } from "../../../runtime/clock.ts";
import { within } from "../../../runtime/deadline.ts";
import { addonPath } from "../../../store/addon.ts";
import { type HostStatement, type Purpose, type Result, STATEMENT_TIMEOUT } from "../drivers/driver.ts";
import type { HostFile } from "./file.ts";
import type { Reply } from "./worker.ts";
import { workerScript } from "./worker-script.ts";

export const LOCK_WAIT_MS = 5 * SECOND;
const MOST_THREADS = 2;
/** A second thread costs memory, so it starts only once a query has held up another for this long. */
const PATIENCE_MS = 50;
/** A thread holds 8 MiB and starts in some 30 ms, so beside a quiet app there is none between two sweeps. */
const IDLE_THREAD_MS = 3 * SECOND;

interface Job {
  statement: HostStatement;
  purpose: Purpose;
  settle(reply: Reply): void;
  /** It began while another was running. */
  hasJoined?: boolean;
}

interface Thread {
  worker: Worker;
  job?: Job;
  /** While it works: fires when the job has taken long. While it is idle: retires it. */
  timer?: NodeJS.Timeout;
  isHeldUp?: boolean;
}

/** The threads that run queries which may take long. Tools get one at a time, which leaves one for sweeps. */
export class Workers {
  #threads: Thread[] = [];
  #queue: Job[] = [];
  #script: string | undefined;
  #isClosed = false;

  constructor(private readonly file: HostFile) {}

  async run(statement: HostStatement, purpose: Purpose): Promise<Result> {
    this.#script ??= await startingScript();
    if (this.#isClosed) throw new Error("the source is closed");
    const replied = new Promise<Reply>((settle) => this.#queue.push({ statement, purpose, settle }));
    this.#dispatch();
    // SQLite cannot be interrupted from here, so the thread stays busy until the query ends by itself.
    const reply = await within(STATEMENT_TIMEOUT, replied);
    if (reply && "result" in reply) return reply.result;
    this.#queue = this.#queue.filter((waiting) => waiting.statement !== statement);
    throw new Error(reply?.error ?? `the query took more than ${STATEMENT_TIMEOUT / SECOND} seconds`);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    const jobs = [...this.#queue.splice(0), ...this.#threads.map(({ job }) => job)];
    for (const job of jobs) job?.settle({ error: "the source is closed" });
    await Promise.all(this.#threads.map((thread) => this.#retire(thread)));
  }

  #dispatch(): void {
    const running = this.#threads.flatMap(({ job }) => job ?? []);
    // A process's connections share one lock, so reads that kept overlapping would never let go of it, and a
    // host with a rollback journal could never commit.
    if (running.some(({ hasJoined }) => hasJoined) && !this.file.hasWal) return;
    const isToolRunning = running.some(({ purpose }) => purpose === "tool");
    const job = this.#queue.find(({ purpose }) => purpose !== "tool" || !isToolRunning);
    const thread = job && (this.#threads.find(({ job }) => !job) ?? this.#startIfNeeded());
    if (!job || !thread) return;
    this.#queue.splice(this.#queue.indexOf(job), 1);
    job.hasJoined = running.length > 0;
    thread.job = job;
    thread.worker.postMessage(job.statement);
    if (thread.isHeldUp !== undefined) this.#watch(thread);
    this.#dispatch();
  }

  #watch(thread: Thread): void {
    clearTimeout(thread.timer);
    thread.timer = setTimeout(() => {
      thread.isHeldUp = true;
      this.#dispatch();
    }, PATIENCE_MS).unref();
  }

  #startIfNeeded(): Thread | undefined {
    if (this.#threads.length === MOST_THREADS || this.#threads.some(({ isHeldUp }) => !isHeldUp)) return;
    const worker = new Worker(this.#script ?? "", {
      eval: true,
      execArgv: [],
      workerData: { path: this.file.path, nativeBinding: addonPath(), lockWaitMs: LOCK_WAIT_MS },
      resourceLimits: { maxYoungGenerationSizeMb: 8 },
    });
    const thread: Thread = { worker };
    worker.once("online", () => this.#watch(thread));
    worker.on("message", (reply: Reply) => this.#finish(thread, reply));
    worker.on("error", ({ message }) => {
      this.#threads = this.#threads.filter((other) => other !== thread);
      this.#finish(thread, { error: message });
    });
    // A job's timeout keeps the process alive for as long as an answer is awaited.
    worker.unref();
    this.#threads.push(thread);
    return thread;
  }

  #finish(thread: Thread, reply: Reply): void {
    thread.job?.settle(reply);
    thread.job = undefined;
    thread.isHeldUp = false;
    clearTimeout(thread.timer);
    if (this.#threads.includes(thread))
      thread.timer = setTimeout(() => void this.#retire(thread), IDLE_THREAD_MS).unref();
    this.#dispatch();
  }

  // Asked to end, never terminated: that can crash the process while the addon is at work.
  async #retire(thread: Thread): Promise<void> {
    const { worker } = thread;
    this.#threads = this.#threads.filter((other) => other !== thread);
    clearTimeout(thread.timer);
    worker.postMessage("close");
    worker.ref();
    await once(worker, "exit", { signal: AbortSignal.timeout(SECOND) }).catch(() => worker.unref());
  }
}

async function startingScript(): Promise<string> {
  const { code, requireFrom } = await workerScript();
  return `(require => {${code}\n})(require("node:module").createRequire(${JSON.stringify(requireFrom)}))`;
}
