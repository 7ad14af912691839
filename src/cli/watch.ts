import { constants } from "node:os";
import { Command, InvalidArgumentError, Option } from "commander";
import { Cron } from "croner";
import { systemClock as clock, SECOND } from "../runtime/clock.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { isRecord } from "../runtime/json.ts";
import { positiveNumber, wholeNumber } from "./common/numbers.ts";
import { advise, inert, print } from "./common/output.ts";
import { keyCredential } from "./watch/credential.ts";
import { followLive } from "./watch/follow.ts";
import { printing, running } from "./watch/handlers.ts";
import { Inbox } from "./watch/inbox.ts";
import { shortLine, wholeLine } from "./watch/lines.ts";
import { Retries } from "./watch/retries.ts";
import { followSchedule, makeRound } from "./watch/rounds.ts";
import { remarksOn, type Selected, selectEvents } from "./watch/selection.ts";
import { EventServer } from "./watch/server.ts";
import { claim, State } from "./watch/state.ts";

const BATCH = { live: 100, round: 1000, max: 10_000 };
/** About six seconds of trying to reach the server, for `--once` and `--headers`, which must end. */
const FEW_FAILURES = 5;

const parseSeconds = positiveNumber(86_400);
const parseBatch = wholeNumber(1, BATCH.max);

interface WatchOptions {
  config: string;
  url?: string;
  key?: string;
  arguments?: Record<string, unknown>;
  cursor?: string;
  state?: string;
  exec?: string;
  timeout?: number;
  batch?: number;
  quiet?: number;
  once?: boolean;
  schedule?: Cron;
  retry?: boolean;
  short?: boolean;
  headers?: boolean;
}

export const watchCommand: Command = new Command("watch")
  .description("follow events, and print each as a line of JSON or wake a command with them")
  .argument("[names...]", "the events, such as ticket.created; without any, all that are offered")
  .addOption(
    new Option("--url <url>", "the server or its MCP endpoint, instead of the config's").env("WAKELINE_URL"),
  )
  .addOption(
    new Option("--key <key>", "an API key; without one, you sign in through the browser").env("WAKELINE_KEY"),
  )
  .option("--arguments <json>", `narrow the events, as in '{"priority":"high"}'`, parseArguments)
  .option("--state <file>", "keep the place in this file, and go on from there after a restart")
  .option("--exec <command>", "run this through the shell, with the waiting events on standard input")
  .option("--timeout <seconds>", "end a command that takes longer, and try it again", parseSeconds)
  .option("--batch <count>", "the most events in a run (default: 100, or 1000 in a round)", parseBatch)
  .addOption(
    new Option(
      "--quiet <seconds>",
      "wait for a lull this long, but at most ten times as long (default: 1 with --exec)",
    )
      .argParser((text) => (text === "0" ? 0 : parseSeconds(text)))
      .conflicts(["once", "schedule"]),
  )
  .addOption(new Option("--once", "make one round: hand over all that waits, and exit").conflicts("schedule"))
  .option("--schedule <cron>", "make a round at these local times, as in '0 8 * * 1-5'", parseSchedule)
  .option("--retry", "first try again the events that were set aside")
  .option("--short", "cut each event to a short line, for a conversation")
  .option("--headers", "only print the HTTP headers with which an agent's tools share this connection")
  .option("--cursor <cursor>", "go on after the line that carried this cursor")
  .option("-c, --config <file>", "the config file, read only when there is no --url", "config.json")
  .action(watch);

for (const option of watchCommand.options) {
  let count = 0;
  watchCommand.on(`option:${option.name()}`, () => {
    if (++count > 1 && option.required)
      watchCommand.error(`${option.long} is given twice. A watch takes one.`);
  });
}

async function watch(given: string[], options: WatchOptions): Promise<void> {
  const names = [...new Set(given)];
  refuseMistakes(names, options);
  const { key, cursor, schedule, exec: command, short = false } = options;
  const { once: isOnce = false, arguments: filters = {} } = options;
  const endpoint = await endpointOf(options);
  const mustEnd = isOnce || options.headers;
  // Under cron, or as an agent's helper, nobody would see the address to sign in at.
  const mayUseBrowser = !mustEnd || process.stdin.isTTY || process.stderr.isTTY;
  const credential =
    key === undefined
      ? new (await import("./watch/sign-in.ts")).SavedSignIn(endpoint, mayUseBrowser)
      : keyCredential(key);
  if (options.state) await claim(options.state);
  const state = new State(options.state);
  const server = new EventServer(endpoint, credential, {
    isKnown: state.cursors.size > 0,
    maxFailures: mustEnd ? FEW_FAILURES : Number.POSITIVE_INFINITY,
  });
  const lendToken = (): Promise<string | undefined> => server.retrying(() => credential.lend());
  const environment = async () => ({ WAKELINE_URL: endpoint, WAKELINE_KEY: await lendToken() });
  const toLine = short ? shortLine : wholeLine;
  // Gaps are printed only with --short: a pipe's reader expects only events, but a conversation sees no standard error.
  const handler =
    command === undefined
      ? printing(toLine, short)
      : running({ command, toLine, timeoutSeconds: options.timeout, environment, clock });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, async () => {
      await handler.stop?.();
      process.exit(128 + constants.signals[signal]);
    });
  }

  const select = async (): Promise<Selected[]> =>
    selectEvents(await server.retrying(() => server.list()), filters, names);
  const selected = await select();
  if (options.headers) return print(JSON.stringify({ Authorization: `Bearer ${await lendToken()}` }));
  for (const remark of remarksOn(selected, filters)) advise(inert(remark));

  const retries = new Retries(state, clock);
  if (options.retry) retries.takeBack();
  if (cursor !== undefined) state.cursors.set(names[0] as string, cursor);
  const isLive = !isOnce && !schedule;
  const { batch = isLive ? BATCH.live : BATCH.round, quiet = isLive && command ? 1 : 0 } = options;
  const inbox = new Inbox({ state, retries, handler, clock, batch, quietMs: quiet * SECOND, isOnce });
  const watching = { server, inbox, state, isNamed: names.length > 0, select };

  const reading = schedule
    ? followSchedule(watching, selected, schedule, clock)
    : (isOnce ? makeRound : followLive)(watching, selected);
  reading.then(() => inbox.close()).catch((error) => inbox.close(error));
  await inbox.run();
  if (state.failed.length > 0)
    throw new UsageError(`Events that the command has yet to handle: ${state.failed.length}`);
}

function refuseMistakes(names: string[], options: WatchOptions): void {
  const { cursor, state, exec, timeout, once, retry } = options;
  if (cursor !== undefined && names.length !== 1)
    throw new UsageError("--cursor is the place of one event. For several, use --state.");
  if (timeout !== undefined && exec === undefined) throw new UsageError("--timeout needs --exec.");
  if (exec?.trim() === "") throw new UsageError("--exec needs a command.");
  if (state === "") throw new UsageError("--state needs a file.");
  if (once && state === undefined && cursor === undefined)
    throw new UsageError("--once needs --state, to know what has come since the last time.");
  if (retry && state === undefined) throw new UsageError("--retry needs --state.");
}

async function endpointOf(options: WatchOptions): Promise<string> {
  if (options.url === undefined) {
    // Reading a config loads more code than all the rest of a watch.
    const { settings } = (await import("../config/load.ts")).loadConfig(options.config);
    const { publicUrl, mcpPath } = (await import("../config/settings.ts")).withPublicUrl(settings);
    return publicUrl + mcpPath;
  }
  if (!/^https?:\/\//.test(options.url) || !URL.canParse(options.url))
    throw new UsageError("--url must start with http:// or https://");
  const url = new URL(options.url);
  return url.pathname === "/" ? new URL("/mcp", url).href : url.href;
}

function parseArguments(text: string): Record<string, unknown> {
  try {
    const given: unknown = JSON.parse(text);
    if (!isRecord(given)) throw new Error("it has no braces around it");
    return given;
  } catch (error) {
    throw new InvalidArgumentError(`It is not a JSON object: ${messageOf(error)}`);
  }
}

function parseSchedule(text: string): Cron {
  try {
    const schedule = new Cron(text);
    if (schedule.nextRuns(2).length < 2) throw new Error("it does not recur");
    return schedule;
  } catch (error) {
    throw new InvalidArgumentError(`It is not a schedule such as '0 8 * * *': ${messageOf(error)}`);
  }
}
