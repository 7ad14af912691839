import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import type { WatchEvent } from "./state.ts";

const isWindows = process.platform === "win32";
/** How long a command has to clean up, between TERM and KILL. */
const GRACE_MS = 5 * SECOND;

type ToLine = (event: WatchEvent) => string;

export interface Handler {
  /** Whether it is also handed a line for each gap. */
  takesGaps: boolean;
  handle(events: WatchEvent[]): Promise<void>;
  /** Ends the run that is under way, which then counts as neither a success nor a failure. */
  stop?(): Promise<void>;
}

export function printing(toLine: ToLine, takesGaps: boolean): Handler {
  return {
    takesGaps,
    handle: (events) =>
      new Promise((resolve, reject) =>
        process.stdout.write(events.map(toLine).join(""), (error) => (error ? reject(error) : resolve())),
      ),
  };
}

interface Run {
  command: string;
  toLine: ToLine;
  timeoutSeconds: number | undefined;
  environment(): Promise<NodeJS.ProcessEnv>;
  clock: MonotonicClock;
}

/** Runs the user's command through the shell. Events reach it on standard input alone. */
export function running({ command, toLine, timeoutSeconds, environment, clock }: Run): Handler {
  let pid: number | undefined;
  let ending: Promise<void> | undefined;
  let isStopped = false;
  const end = (): Promise<void> => {
    ending ??= endGroup(pid, clock);
    return ending;
  };

  async function handle(events: WatchEvent[]): Promise<void> {
    const env = { ...process.env, ...(await environment()) };
    // In a group of its own, so that what it has started can be ended with it.
    const child = spawn(command, {
      shell: true,
      detached: !isWindows,
      stdio: ["pipe", "inherit", "inherit"],
      env,
    });
    [pid, ending] = [child.pid, undefined];
    // A command that only wants to be woken may not read them.
    child.stdin.on("error", () => {}).end(events.map(toLine).join(""));
    const cancel = timeoutSeconds === undefined ? undefined : clock.after(timeoutSeconds * SECOND, end);
    process.on("exit", end);
    const [code, signal] = await once(child, "exit").finally(() => {
      cancel?.();
      process.off("exit", end);
    });
    await ending;
    pid = undefined;
    if (isStopped) return new Promise(() => {});
    // A trap may exit with 0, though the work was not done.
    if (ending) throw new Error(`The command was ended after ${timeoutSeconds} s`);
    if (code !== 0) throw new Error(`The command ended with ${signal ?? `exit code ${code}`}`);
  }

  function stop(): Promise<void> {
    isStopped = true;
    return end();
  }
  return { takesGaps: true, handle, stop };
}

/** Ends a command and all that it started. It waits for the whole group, since programs may outlive their shell. */
async function endGroup(pid: number | undefined, clock: MonotonicClock): Promise<void> {
  if (pid === undefined) return;
  if (isWindows) return void spawnSync("taskkill", ["/T", "/F", "/PID", String(pid)]);
  const graceEndsAt = clock.elapsed() + GRACE_MS;
  for (let isAlive = signalGroup(pid, "SIGTERM"); isAlive; isAlive = signalGroup(pid, 0)) {
    if (clock.elapsed() >= graceEndsAt) return void signalGroup(pid, "SIGKILL");
    await sleep(25);
  }
}

/** Returns whether anyone was left to get it. */
function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-pid, signal);
  } catch {
    return false;
  }
}
