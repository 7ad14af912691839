import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";
import { BIN } from "../../test/support/server.ts";
import { until } from "../../test/support/wait.ts";
import { type History, now } from "./history.ts";

const PROBE = fileURLToPath(new URL("probe.cjs", import.meta.url));

/** The built file, run again and again on one data folder. */
export class Server {
  readonly storePath: string;
  readonly #bin: string;
  readonly #commands = new Set<ChildProcess>();
  #child!: ChildProcess;
  #url: string | undefined;
  #isReady = false;
  #lastLine = "";

  constructor(
    private readonly folder: string,
    private readonly history: History,
  ) {
    this.storePath = join(folder, "data/wakeline.db");
    // A copy, so that a rebuild during the run changes nothing.
    this.#bin = join(folder, "wakeline.cjs");
    copyFileSync(BIN, this.#bin);
  }

  get pid(): number {
    return this.#child.pid as number;
  }

  start(): void {
    const child = this.#spawn(["serve", "--port", "0"], "ignore");
    this.#child = child;
    this.#isReady = false;
    createInterface(child.stderr as Readable).on("line", (line) => {
      if (child.killed) return;
      this.#lastLine = line;
      if (line.includes('"msg":"listening"')) this.#url = JSON.parse(line).url;
      if (!line.includes('"msg":"ready"')) return;
      this.history.isCutOff.change(false, { since: now(), at: now() });
      this.#isReady = true;
    });
    child.on("exit", (code, signal) => {
      this.#url = undefined;
      if (!child.killed)
        this.history.surprises.push(`the server died (${code ?? signal}): ${this.#lastLine}`);
    });
  }

  async ready(): Promise<void> {
    await until(() => this.#isReady, "the server starts unaided");
  }

  /** Sends a request to wherever the server listens now. */
  readonly fetch = async (request: Request): Promise<Response> => {
    const body = await request.text();
    if (!this.#url) throw new Error("The server is down");
    const { method, headers, signal, url } = request;
    return fetch(this.#url + new URL(url).pathname, { method, headers, signal, body });
  };

  /** Resolves to the exit code. */
  async stop(signal: NodeJS.Signals): Promise<number | null> {
    this.history.isCutOff.change(true, { since: now(), at: now() });
    if (this.#child?.kill(signal)) await once(this.#child, "exit");
    return this.#child?.exitCode;
  }

  /** Resolves to the exit code, once the next run has been started. */
  async restart(signal: NodeJS.Signals): Promise<number | null> {
    const code = await this.stop(signal);
    // A command that has the store open would change it while it is copied, so it is killed too.
    for (const command of this.#commands) if (command.kill("SIGKILL")) await once(command, "exit");
    this.#checkStore();
    this.start();
    return code;
  }

  /** Runs another command of the same file, on the same clock. Resolves to what it printed. */
  async command(args: string[], input = ""): Promise<string> {
    const child = this.#spawn(args, "pipe");
    this.#commands.add(child.once("exit", () => this.#commands.delete(child)));
    child.stdin?.on("error", () => {}).end(input);
    const [[code], stdout, stderr] = await Promise.all([
      once(child, "exit"),
      text(child.stdout as Readable),
      text(child.stderr as Readable),
    ]);
    if (code !== 0) throw new Error(stderr);
    return stdout.trim();
  }

  shiftClock(ms: number): void {
    this.#child.send(ms);
  }

  #spawn(args: string[], inAndOut: "pipe" | "ignore"): ChildProcess {
    return spawn(process.execPath, ["--require", PROBE, this.#bin, ...args], {
      cwd: this.folder,
      env: { ...process.env, CHAOS_CLOCK_SHIFT: String(this.history.clockShift.current) },
      stdio: [inAndOut, inAndOut, "pipe", "ipc"],
    });
  }

  /** Checks a copy, since opening the store itself would do the server's recovery for it. */
  #checkStore(): void {
    const copy = join(this.folder, "copy");
    cpSync(join(this.folder, "data"), copy, { recursive: true });
    const db = new Database(join(copy, "wakeline.db"));
    const verdict = db.pragma("integrity_check", { simple: true });
    db.close();
    rmSync(copy, { recursive: true });
    if (verdict !== "ok") this.history.surprises.push(`integrity_check says: ${verdict}`);
  }
}
