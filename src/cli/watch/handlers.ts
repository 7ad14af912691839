import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { SECOND } from "../../runtime/clock.ts";
import type { WatchCredential } from "./credential.ts";
import type { Handler } from "./inbox.ts";

const isWindows = process.platform === "win32";

export const printing: Handler = {
  gatherMs: 0,
  takesGaps: false,
  handle: (lines) =>
    new Promise((resolve, reject) =>
      process.stdout.write(lines, (error) => (error ? reject(error) : resolve())),
    ),
};

interface Run {
  command: string;
  timeoutSeconds: number | undefined;
  endpoint: string;
  credential: WatchCredential;
}

/** Runs the user's command through the shell. Events reach it on standard input alone. */
export function running({ command, timeoutSeconds, endpoint, credential }: Run): Handler {
  async function handle(lines: string): Promise<void> {
    const child = spawn(command, {
      shell: true,
      // In a group of its own, so that what it has started can be ended with it.
      detached: !isWindows,
      stdio: ["pipe", "inherit", "inherit"],
      env: { ...process.env, WAKELINE_URL: endpoint, WAKELINE_KEY: await credential.lend() },
    });
    // A command that only wants to be woken may not read them.
    child.stdin.on("error", () => {}).end(lines);

    let hasTimedOut = false;
    const end = (): void => killTree(child);
    const timeOut = (): void => {
      hasTimedOut = true;
      end();
    };
    const timer = timeoutSeconds === undefined ? undefined : setTimeout(timeOut, timeoutSeconds * SECOND);
    process.on("exit", end);
    const [code, signal] = await once(child, "exit").finally(() => {
      clearTimeout(timer);
      process.off("exit", end);
    });
    if (hasTimedOut && code !== 0) throw new Error(`The command was ended after ${timeoutSeconds} s`);
    if (code !== 0) throw new Error(`The command ended with ${signal ?? `exit code ${code}`}`);
  }
  return { gatherMs: 250, takesGaps: true, handle };
}

function killTree({ pid }: ChildProcess): void {
  if (pid === undefined) return;
  if (isWindows) spawnSync("taskkill", ["/T", "/F", "/PID", String(pid)]);
  else process.kill(-pid, "SIGKILL");
}
