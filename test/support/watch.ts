import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { BIN, envWith } from "./server.ts";
import { until } from "./wait.ts";

export function startWatch(t, cwd, args, env) {
  const words = ["--require", resolve("test/support/skip-time.cjs"), BIN, "watch", ...args];
  const child = spawn(process.execPath, words, { cwd, env: envWith(env) });
  child.stdin.on("error", () => {});
  t.after(() => child.kill("SIGCONT") && child.kill());
  const watch = {
    stdout: "",
    stderr: "",
    exited: once(child, "close").then(([code]) => code),
    says: (words) => until(() => watch.stderr.includes(words), `"${words}" on stderr`, 30_000),
    titles: () => linesOf(watch.stdout).map(({ data }) => data.title),
    kill: (signal) => child.kill(signal) && once(child, "exit"),
    /** Lets this much of its time pass at once. */
    skip: (ms) => void child.stdin.write(`${ms}\n`),
    signal: (signal) => child.kill(signal),
  };
  for (const name of ["stdout", "stderr"]) {
    child[name].on("data", (chunk) => {
      watch[name] += chunk;
    });
  }
  return watch;
}

export const linesOf = (text) =>
  text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
