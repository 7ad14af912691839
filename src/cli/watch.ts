import { setTimeout as sleep } from "node:timers/promises";
import { INTERNAL_ERROR } from "@modelcontextprotocol/server";
import { Command, InvalidArgumentError, Option } from "commander";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { withPublicUrl } from "../config/settings.ts";
import type { WireError } from "../feed/client-profiles.ts";
import { SECOND } from "../runtime/clock.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { sendRequest } from "./mcp-client.ts";
import { type ConfigOptions, readConfig } from "./options.ts";
import { hint, inert, print } from "./output.ts";

const HEARTBEAT_MS = 15 * SECOND;
const MAX_PAUSE_MS = 15 * SECOND;

interface WatchOptions extends ConfigOptions {
  url?: string;
  key: string;
  arguments?: unknown;
  cursor?: string;
}

interface Frame {
  method?: string;
  params?: { cursor?: string; truncated?: boolean; error?: WireError; _meta?: unknown };
  error?: WireError;
}

export function watchCommand(): Command {
  return new Command("watch")
    .description("follow an event and print each one as a line of JSON")
    .argument("<name>", "the event, such as ticket.created")
    .addOption(
      new Option("--key <key>", "an API key; the variable keeps it out of the process list")
        .env("WAKELINE_KEY")
        .makeOptionMandatory(),
    )
    .addOption(
      new Option("--url <url>", "the server or its MCP endpoint, instead of the config's").env(
        "WAKELINE_URL",
      ),
    )
    .option("--arguments <json>", `narrow the events, as in '{"priority":"high"}'`, parseArguments)
    .option("--cursor <cursor>", "go on after the line that carried this cursor")
    .option("-c, --config <file>", "the config file, read only when there is no --url", "config.json")
    .action(watch);
}

async function watch(name: string, options: WatchOptions): Promise<void> {
  // Both go into headers. fetch would refuse other characters with an error that quotes the key.
  if (!/^[!-~]+$/.test(options.key))
    throw new UsageError("The key is empty, or has spaces or other stray characters.");
  if (!/^[!-~]+$/.test(name))
    throw new UsageError("An event's name has only letters, digits, dots, dashes and underscores.");
  const endpoint = endpointOf(options);
  let { cursor } = options;
  let failures = 0;
  for (;;) {
    try {
      const params = { name, arguments: options.arguments, cursor, heartbeatMs: HEARTBEAT_MS };
      for await (const { method, params: { _meta, ...fields } = {} } of frames(
        endpoint,
        options.key,
        params,
      )) {
        const type = method?.replace("notifications/events/", "");
        if (type === "terminated")
          throw new UsageError(inert(`The watch was ended: ${fields.error?.message}`));
        if (type === "event") print(JSON.stringify(fields));
        if (type === "active")
          hint(
            fields.truncated
              ? "Watching, but some events may have been skipped."
              : `Watching ${name} at ${endpoint}`,
          );
        if (type === "error") hint(inert(`Waiting: ${fields.error?.message}`));
        cursor = fields.cursor ?? cursor;
        failures = 0;
      }
    } catch (error) {
      if (error instanceof UsageError) throw error;
      if (failures === 0)
        hint(
          inert(
            `No connection to ${endpoint} (${messageOf((error as Error).cause ?? error)}). Trying again.`,
          ),
        );
    }
    // Jitter, so that a restart does not bring every client back in the same instant.
    await sleep(Math.min(250 * 2 ** failures++, MAX_PAUSE_MS) * (0.5 + Math.random() / 2));
  }
}

async function* frames(
  endpoint: string,
  key: string,
  params: Parameters<typeof sendRequest>[3],
): AsyncGenerator<Frame> {
  const silence = new AbortController();
  const deadline = setTimeout(() => silence.abort(new Error("the server fell silent")), 3 * HEARTBEAT_MS);
  try {
    const response = await sendRequest(endpoint, key, "events/stream", params, silence.signal);
    if (!response.body || !response.headers.get("content-type")?.startsWith("text/event-stream"))
      throw await refusalOf(response);
    for await (const { data } of response.body
      .pipeThrough(new TextDecoderStream())
      .pipeThrough(new EventSourceParserStream())) {
      deadline.refresh();
      yield JSON.parse(data);
    }
  } finally {
    clearTimeout(deadline);
  }
}

/** A UsageError where trying again cannot help. */
async function refusalOf(response: Response): Promise<Error> {
  const { error } = (await response.json().catch(() => ({}))) as Frame;
  const mayPass = response.status >= 500 || response.status === 429 || error?.code === INTERNAL_ERROR;
  if (response.status === 401)
    return new UsageError("The server does not accept this key. It may have been revoked.");
  const message = inert(
    error?.message ?? `${response.url} answered ${response.status} and is not an MCP endpoint. Check --url.`,
  );
  return mayPass ? new Error(error?.message ?? `HTTP ${response.status}`) : new UsageError(message);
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

function parseArguments(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InvalidArgumentError(`It is not JSON: ${messageOf(error)}`);
  }
}
