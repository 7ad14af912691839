import { existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Config } from "../../config/load.ts";
import { digestOfFile, notingFiles } from "../../config/text.ts";
import {
  forgetRunning,
  RELOAD_FILE,
  type RunningConfig,
  saveRunning,
} from "../../operator/running-config.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { keyColumns } from "../../source/detection.ts";
import { databaseAt } from "../../source/sql/detect/database.ts";

const LOOK_MS = 250;

/** A config, and the files that it was read from. */
interface ReadConfig {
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
      const { refusal, warnings } = await this.#apply().then(
        (warnings) => ({ warnings, refusal: undefined }),
        (error) => ({ warnings: [], refusal: messageOf(error) }),
      );
      const { needRestart } = this.#running;
      if (refusal) this.logger.error({ error: refusal }, "the new config is refused; nothing has changed");
      else this.logger.info(needRestart.length > 0 ? { needRestart } : {}, "reloaded");
      for (const warning of warnings) this.logger.warn({}, warning);
      if (request) this.#running.answer = { request, refusal, warnings };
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

  /** Throws if the new config is refused. Otherwise it returns the warnings about it. */
  async #apply(): Promise<string[]> {
    const { result: edited, files } = notingFiles(this.read);
    const { listen, dataDir } = this.#config.settings;
    const config = { ...edited, settings: { ...edited.settings, listen, dataDir } };
    const warnings = [
      ...(await refuseNewProblems(config, this.#config)),
      ...keyEdits(config, this.#config),
      ...databaseEdits(config, this.#config),
    ];
    await this.swap(config);

    const needRestart: string[] = (["listen", "dataDir"] as const).filter(
      (key) => !isDeepStrictEqual(edited.settings[key], config.settings[key]),
    );
    if (this.#hasStaleModule(edited)) needRestart.push("the code of source.path");
    this.#config = config;
    this.#running = { ...this.#running, files, needRestart };
    return warnings;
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
      // The file has gone meanwhile, or holds no request.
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

/**
 * Throws for the problems that only the new config has, so that faults can be mended one at a time. Linked tokens that
 * it cannot use are returned as warnings instead, since people can link new ones only once it runs.
 */
async function refuseNewProblems(config: Config, running: Config): Promise<string[]> {
  const problems = await problemsOf(config);
  const known = problems.length > 0 ? (await problemsOf(running)).map(({ line }) => line) : [];
  const fresh = problems.filter(({ step, line }) => step !== "accounts" && !known.includes(line));
  if (fresh.length > 0) throw new UsageError(fresh.map(({ line }) => line).join("\n"));
  return problems.filter(({ step }) => step === "accounts").map(({ line }) => line);
}

async function problemsOf(config: Config): Promise<{ step: string; line: string }[]> {
  const { checkSource } = await import("../../operator/check/check.ts");
  const problems = [];
  for await (const { title, findings } of checkSource(config)) {
    for (const { status, step, text, remedy } of findings)
      if (status === "problem") problems.push({ step, line: `${title}, ${step}: ${text} ${remedy}` });
  }
  return problems;
}

function keyEdits({ source }: Config, { source: before }: Config): string[] {
  if (source.type === "module" || before.type === "module") return [];
  return Object.entries(source.events).flatMap(([name, { detect, scope = "everyone" }]) => {
    const earlier = before.events[name]?.detect;
    const isEdited = detect && earlier && !isDeepStrictEqual(keyColumns(detect), keyColumns(earlier));
    return isEdited && scope !== "everyone"
      ? `The key of ${name} has changed. Whoever has yet to get one of its older events is told of a gap instead.`
      : [];
  });
}

function databaseEdits({ source }: Config, { source: before }: Config): string[] {
  if (source.type === "module" || before.type === "module") return [];
  if (source.type === "api" || before.type === "api")
    return source.type === before.type
      ? []
      : [
          "Events are now found another way, which starts anew. What the old way had yet to find is not announced.",
        ];
  if (databaseAt(source) === databaseAt(before)) return [];
  return [
    'The database has changed. Whatever differs in it is held, until "wakeline release" or "wakeline discard".',
  ];
}
