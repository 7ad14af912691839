import { existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Config } from "../../config/load.ts";
import { digestOfFile, notingFiles } from "../../config/text.ts";
import { checkSource } from "../../operator/check/check.ts";
import {
  forgetRunning,
  RELOAD_FILE,
  type RunningConfig,
  saveRunning,
} from "../../operator/running-config.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";

const LOOK_MS = 250;

/** A config, and the files that it was read from. */
export interface ReadConfig {
  config: Config;
  files: RunningConfig["files"];
}

/** Takes config changes for `serve`, one at a time, on a signal or when `wakeline reload` asks. */
export class Reloader {
  readonly #timer: NodeJS.Timeout;
  /** A source module's path → its fingerprint when Node loaded it, which it does only once. */
  readonly #modules = new Map<string, string | undefined>();
  #config: Config;
  #running: RunningConfig;
  #turn = Promise.resolve();

  constructor(
    first: ReadConfig,
    private readonly read: () => Config,
    private readonly swap: (config: Config) => Promise<void>,
    private readonly logger: Logger,
  ) {
    this.#config = first.config;
    this.#hasStaleModule(first.config);
    this.#running = { files: first.files, needRestart: [] };
    this.#save();
    this.#timer = setInterval(() => this.#takeRequest(), LOOK_MS);
  }

  reload(request?: string): void {
    this.#turn = this.#turn.then(async () => {
      const refusal = await this.#apply().catch(messageOf);
      const { needRestart } = this.#running;
      if (refusal) this.logger.error({ error: refusal }, "the new config is refused; nothing has changed");
      else this.logger.info(needRestart.length > 0 ? { needRestart } : {}, "reloaded");
      if (request) this.#running.answer = { request, refusal };
      this.#save();
    });
  }

  stop(): void {
    clearInterval(this.#timer);
    forgetRunning(this.#dataDir);
  }

  get #dataDir(): string {
    return this.#config.settings.dataDir;
  }

  async #apply(): Promise<undefined> {
    const { result: edited, files } = notingFiles(this.read);
    const { listen, dataDir } = this.#config.settings;
    const config = { ...edited, settings: { ...edited.settings, listen, dataDir } };
    await refuseNewProblems(config, this.#config);
    await this.swap(config);

    const needRestart: string[] = (["listen", "dataDir"] as const).filter(
      (key) => !isDeepStrictEqual(edited.settings[key], config.settings[key]),
    );
    if (this.#hasStaleModule(edited)) needRestart.push("the code of source.path");
    this.#config = config;
    this.#running = { ...this.#running, files, needRestart };
  }

  #hasStaleModule({ source }: Config): boolean {
    if (source.type !== "module") return false;
    const code = digestOfFile(source.path);
    if (!this.#modules.has(source.path)) this.#modules.set(source.path, code);
    return this.#modules.get(source.path) !== code;
  }

  #takeRequest(): void {
    const path = join(this.#dataDir, RELOAD_FILE);
    if (!existsSync(path)) return;
    const taken = `${path}.taken`;
    try {
      // Renamed first, so that a request that arrives meanwhile is not deleted unread.
      renameSync(path, taken);
      const request = String(JSON.parse(readFileSync(taken, "utf8")));
      rmSync(taken);
      this.reload(request);
    } catch {
      // It was withdrawn meanwhile, or is not one.
    }
  }

  #save(): void {
    try {
      saveRunning(this.#dataDir, this.#running);
    } catch (error) {
      this.logger.error({ error: messageOf(error) }, "cannot note which config is running");
    }
  }
}

/** A fault that the running config has too is no reason to refuse: this edit may be mending another. */
async function refuseNewProblems(config: Config, running: Config): Promise<void> {
  const problems = await problemsOf(config);
  const known = problems.length > 0 ? await problemsOf(running) : [];
  const fresh = problems.filter((problem) => !known.includes(problem));
  if (fresh.length > 0) throw new UsageError(fresh.join("\n"));
}

async function problemsOf(config: Config): Promise<string[]> {
  const problems: string[] = [];
  for await (const { title, findings } of checkSource(config)) {
    for (const { status, step, text, remedy } of findings)
      if (status === "problem") problems.push(`${title}, ${step}: ${text} ${remedy}`);
  }
  return problems;
}
