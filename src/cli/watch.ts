import { constants } from "node:os";
import { Command, InvalidArgumentError, Option } from "commander";
import { withPublicUrl } from "../config/settings.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { type ConfigOptions, readConfig } from "./common/options.ts";
import { keyCredential } from "./watch/credential.ts";
import { followAll, followNames } from "./watch/follow.ts";
import { printing, running } from "./watch/handlers.ts";
import { Inbox } from "./watch/inbox.ts";
import { Places } from "./watch/places.ts";
import { EventServer } from "./watch/server.ts";

interface WatchOptions extends ConfigOptions {
  url?: string;
  key?: string;
  arguments?: object;
  cursor?: string;
  state?: string;
  exec?: string;
  timeout?: number;
}

export function watchCommand(): Command {
  return new Command("watch")
    .description("follow events, and print each as a line of JSON or wake a command with them")
    .argument("[names...]", "the events, such as ticket.created; without any, all that are offered")
    .addOption(
      new Option("--url <url>", "the server or its MCP endpoint, instead of the config's").env(
        "WAKELINE_URL",
      ),
    )
    .addOption(
      new Option("--key <key>", "an API key; without one, you sign in through the browser").env(
        "WAKELINE_KEY",
      ),
    )
    .option("--arguments <json>", `narrow the events, as in '{"priority":"high"}'`, parseArguments)
    .option("--state <file>", "keep the place in this file, and go on from there after a restart")
    .option("--exec <command>", "run this through the shell, with the waiting events on standard input")
    .option("--timeout <seconds>", "end a command that takes longer, and try it again", parseSeconds)
    .option("--cursor <cursor>", "go on after the line that carried this cursor")
    .option("-c, --config <file>", "the config file, read only when there is no --url", "config.json")
    .action(watch);
}

async function watch(given: string[], options: WatchOptions): Promise<void> {
  const names = [...new Set(given)];
  const { key, cursor, exec: command, timeout: timeoutSeconds } = options;
  // A name goes into a header.
  if (names.some((name) => !/^[!-~]+$/.test(name)))
    throw new UsageError("An event's name has only letters, digits, dots, dashes and underscores.");
  if (cursor !== undefined && names.length !== 1)
    throw new UsageError("--cursor is the place of one event. For several, use --state.");
  if (timeoutSeconds !== undefined && command === undefined) throw new UsageError("--timeout needs --exec.");
  if (command?.trim() === "") throw new UsageError("--exec needs a command.");
  // Through exit, so that a running command is ended too.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const)
    process.on(signal, () => process.exit(128 + constants.signals[signal]));

  const endpoint = endpointOf(options);
  const credential =
    key === undefined ? new (await import("./watch/sign-in.ts")).SavedSignIn(endpoint) : keyCredential(key);
  const server = new EventServer(endpoint, credential);
  const places = new Places(options.state);
  const handler =
    command === undefined ? printing : running({ command, timeoutSeconds, endpoint, credential });
  const inbox = new Inbox(places, handler);
  const watching = { server, inbox, places, cursor, arguments: options.arguments };

  const offered = await server.retrying(() => server.list());
  const following = names.length > 0 ? followNames(watching, names) : followAll(watching, offered);
  following.catch(() => inbox.close());
  await inbox.run();
  await following;
}

function endpointOf(options: WatchOptions): string {
  if (options.url === undefined) {
    const { publicUrl, mcpPath } = withPublicUrl(readConfig(options).settings);
    return publicUrl + mcpPath;
  }
  if (!/^https?:\/\//.test(options.url) || !URL.canParse(options.url))
    throw new UsageError("--url must start with http:// or https://");
  const url = new URL(options.url);
  return url.pathname === "/" ? new URL("/mcp", url).href : url.href;
}

function parseArguments(text: string): object {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InvalidArgumentError(`It is not JSON: ${messageOf(error)}`);
  }
}

function parseSeconds(text: string): number {
  const seconds = Number(text);
  if (!(seconds > 0 && seconds <= 86_400))
    throw new InvalidArgumentError("It is a number of seconds, at most 86400.");
  return seconds;
}
