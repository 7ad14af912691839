// The shapes that an embedding host sees. They name none of the parts, so the published types stay small.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { ServerContext, ServerExtension } from "@modelcontextprotocol/server";
import type { SettingsInput } from "./config/settings.ts";
import type { Clock } from "./runtime/clock.ts";
import type { Logger } from "./runtime/logger.ts";
import type { Resolver } from "./runtime/resolver.ts";
import type { Awaitable, EventType, Source } from "./source/contract.ts";
import type { EventData } from "./source/define.ts";

export type EventTypes = Record<string, EventType>;

/** The keys of a config file, with a Source object for `source`, and what only code can supply. */
export interface WakelineOptions<Events extends EventTypes = EventTypes> extends SettingsInput {
  /** Wakeline closes it on `stop()`. */
  source: Source<Events>;
  /** Lets the host accept its own tokens at the MCP endpoint, beside Wakeline's keys and OAuth. */
  authenticate?: Identify<Request>;
  /** Lets the host say who is signed in, for the consent page and `/connections`. */
  signIn?: HostSignIn;
  /** Without one, warnings and errors go to stderr. A pino logger fits. */
  logger?: Logger;
  /** How long to wait for another Wakeline to leave `dataDir`. With 0, `createWakeline` throws instead. Default: 300. */
  waitForLockSeconds?: number;
  /** Time and timers, for tests. */
  clock?: Clock;
  /** DNS, for tests. */
  resolver?: Resolver;
}

/** A Wakeline in your process. Mount `fetch`, `nodeHandler` or `extension`, then call `start()`. */
export interface Wakeline<Events extends EventTypes = EventTypes> {
  /** Serves a web-standard request, with or without `publicUrl`'s path in front. */
  fetch(request: Request): Promise<Response>;
  /** The same for `node:http`, Express and the like. */
  nodeHandler(request: IncomingMessage, response: ServerResponse): void;
  /** Events for an MCP server that the host already has. `identify` says who sent each request. */
  extension(identify: Identify<ServerContext>): EventsExtension;

  /**
   * Begins to detect and deliver. Resolves once every event type has had its first sweep. If another Wakeline keeps the
   * data folder past `waitForLockSeconds`, it rejects with the `code` "WAKELINE_DATA_DIR_IN_USE".
   */
  start(): Promise<void>;
  /** Finishes the work under way, or saves it for the next start, and closes everything. It cannot be started again. */
  stop(): Promise<void>;

  /** Records an event, and resolves once it is on disk. Only declared fields are taken from `data`. A repeated `id` is ignored. */
  emit<Name extends keyof Events & string>(
    name: Name,
    data: EventData<Events[Name]>,
    options?: { id?: string },
  ): Promise<void>;
  /** Looks for changes now, and resolves once what it found is recorded. */
  sweep(): Promise<void>;

  /** Makes an API key for a subject. It cannot be read again. It may write with the `tools` that it names, or with all if `act`. With `ask`, each write waits for approval. */
  createKey(
    subject: string,
    options?: { tools?: string[]; act?: boolean; ask?: boolean; label?: string },
  ): string;
  /** Ends a subject's connections, with their subscriptions and streams: one client's, or all, as `offboard` does. */
  disconnect(subject: string, options?: { client?: string }): void;
  /** Says that whoever last lost this id is its holder again. Resolves to false if that revived no credential. */
  resume(subject: string): Promise<boolean>;
}

/** A caller whom an embedding host vouches for. */
export interface HostIdentity {
  /** The host's own stable user id. */
  subject: string | number | bigint;
  /** Tells one subject's connections apart: an OAuth client's id, or a name for the token. Never a secret. */
  client?: string;
  /** The tools that this caller may use, and so the events that it is offered. Default: all that only read. */
  tools?: readonly string[];
  /** Milliseconds since 1970. No lease or stream outlasts it. */
  expiresAt?: number;
}

/** Returns nothing for a request that the host does not accept. If it throws, the caller is told to try again. */
export type Identify<Request> = (request: Request) => Awaitable<HostIdentity | null | undefined>;

/** For a host that embeds Wakeline and has signed its people in already. */
export interface HostSignIn {
  /** The id of the user whom the host has signed in on this request, if any. */
  user(request: Request): Awaitable<string | number | bigint | null | undefined>;
  /** The host's own sign-in page, which should then send the browser to `returnTo`. Without it, ours is shown. */
  url?(returnTo: string): string;
}

/** MCP Events for a server built on the official SDK: `new McpServer(info, { extensions: [events] })`. */
export interface EventsExtension extends ServerExtension {
  /**
   * Pass each HTTP request through this on its way to the SDK's handler. ChatGPT sends no `Mcp-Name` with
   * events requests, and the SDK would refuse them before any extension is asked.
   */
  prepare(request: Request): Promise<Request>;
}
