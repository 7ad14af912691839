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
const FOUND_ANOTHER_WAY =
  "Events are now found another way, which starts anew. What the old way had yet to find is not announced.";
const ANOTHER_DATABASE =
  'The database has changed. Whatever differs in it is held, until "wakeline release" or "wakeline discard".';

export interface Reloader {
  reload(request?: string): void;
  stop(): void;
}

/** Takes config changes for `serve`, one at a time, on a signal or when `wakeline reload` asks. */
export function startReloader(
  { config: current, files }: { config: Config; files: RunningConfig["files"] },
  read: () => Config,
  swap: (config: Config) => Promise<void>,
  logger: Logger,
): Reloader {
  const { listen, dataDir } = current.settings;
  const running: RunningConfig = { files, needRestart: [] };
  /** A source module's path → its fingerprint when Node loaded it, which it does only once. */
  const modules = new Map<string, string | undefined>();
  let turn = Promise.resolve();

  function reload(request?: string): void {
    turn = turn.then(async () => {
      const answer = await apply().catch((error) => {
        logger.error({ error: messageOf(error) }, "the new config is refused; nothing has changed");
        return { refusal: messageOf(error), warnings: [] };
      });
      if (request) running.answer = { request, ...answer };
      save();
    });
  }

  /** Throws if the new config is refused. */
  async function apply(): Promise<{ warnings: string[] }> {
    const { result: edited, files } = notingFiles(read);
    const config = { ...edited, settings: { ...edited.settings, listen, dataDir } };
    const warnings = [...(await refuseNewProblems(config, current)), ...sourceEdits(config, current)];
    await swap(config);
    current = config;

    const needRestart: string[] = (["listen", "dataDir"] as const).filter(
      (key) => !isDeepStrictEqual(edited.settings[key], config.settings[key]),
    );
    if (hasStaleModule(edited)) needRestart.push("the code of source.path");
    Object.assign(running, { files, needRestart });
    logger.info(needRestart.length > 0 ? { needRestart } : {}, "reloaded");
    for (const warning of warnings) logger.warn({}, warning);
    return { warnings };
  }

  function hasStaleModule({ source }: Config): boolean {
    if (source.type !== "module") return false;
    const code = digestOfFile(source.path);
    if (!modules.has(source.path)) modules.set(source.path, code);
    return modules.get(source.path) !== code;
  }

  function takeRequest(): void {
    const path = join(dataDir, RELOAD_FILE);
    if (!existsSync(path)) return;
    const taken = `${path}.taken`;
    try {
      // Renamed first, so that a request that arrives meanwhile is not deleted unread.
      renameSync(path, taken);
      const request = String(JSON.parse(readFileSync(taken, "utf8")));
      rmSync(taken);
      reload(request);
    } catch {
      // The file has gone meanwhile, or holds no request.
    }
  }

  function save(): void {
    try {
      saveRunning(dataDir, running);
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot note which config is running");
    }
  }

  hasStaleModule(current);
  save();
  const timer = setInterval(takeRequest, LOOK_MS);
  const stop = (): void => {
    clearInterval(timer);
    forgetRunning(dataDir);
  };
  return { reload, stop };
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

/** Warnings about what the edit does to events that have yet to be found or read. */
function sourceEdits({ source }: Config, { source: before }: Config): string[] {
  if (source.type === "module" || before.type === "module") return [];
  const warnings = Object.entries(source.events).flatMap(([name, { detect, scope = "everyone" }]) => {
    const earlier = before.events[name]?.detect;
    const isEdited = detect && earlier && !isDeepStrictEqual(keyColumns(detect), keyColumns(earlier));
    return isEdited && scope !== "everyone"
      ? `The key of ${name} has changed. Whoever has yet to get one of its older events is told of a gap instead.`
      : [];
  });
  if (source.type === "api" || before.type === "api") {
    if (source.type !== before.type) warnings.push(FOUND_ANOTHER_WAY);
  } else if (databaseAt(source) !== databaseAt(before)) warnings.push(ANOTHER_DATABASE);
  return warnings;
}
