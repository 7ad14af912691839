import type { IncomingMessage, ServerResponse } from "node:http";
import type { ServerContext } from "@modelcontextprotocol/server";
import type { Identify } from "./auth/host-identity.ts";
import type { SettingsInput } from "./config/settings.ts";
import type { EventsExtension } from "./mcp/extension.ts";
import type { Clock } from "./runtime/clock.ts";
import type { Logger } from "./runtime/logger.ts";
import type { EventType, Source } from "./source/contract.ts";
import type { EventData } from "./source/define.ts";
import type { HostSignIn } from "./web/people.ts";
import type { Resolver } from "./webhooks/address-guard.ts";

export type EventTypes = Record<string, EventType>;

/** The keys of a config file, with a Source object for `source`, and what only code can supply. */
export interface WakelineOptions<Events extends EventTypes = EventTypes> extends SettingsInput {
  /** Wakeline closes it on `stop()`. */
  source: Source<Events>;
  /** Lets the host accept its own tokens at the MCP endpoint, beside Wakeline's keys and OAuth. */
  authenticate?: Identify<Request>;
  /** Lets the host say who is signed in, for the consent page and `/connections`. */
  signIn?: HostSignIn;
  /** Without one, nothing is printed. A pino logger fits. */
  logger?: Logger;
  clock?: Clock;
  resolver?: Resolver;
}

export interface Wakeline<Events extends EventTypes = EventTypes> {
  /** Serves a web-standard request, with or without `publicUrl`'s path in front. */
  fetch(request: Request): Promise<Response>;
  /** The same for `node:http`, Express and the like. */
  nodeHandler(request: IncomingMessage, response: ServerResponse): void;
  /** Events for an MCP server that the host already has. `identify` says who sent each request. */
  extension(identify: Identify<ServerContext>): EventsExtension;

  /** Begins to detect and deliver. Resolves once every event type has had its first sweep. */
  start(): Promise<void>;
  /** Finishes or shelves the work under way and closes everything. It cannot be started again. */
  stop(): Promise<void>;

  /** Records an event, and resolves once it is on disk. A repeated `id` is ignored. */
  emit<Name extends keyof Events & string>(
    name: Name,
    data: EventData<Events[Name]>,
    options?: { id?: string },
  ): Promise<void>;
  /** Looks for changes now, and resolves once what it found is recorded. */
  sweep(): Promise<void>;

  /** Makes an API key for a subject. It cannot be read again. */
  createKey(subject: string, options?: { tools?: string[]; label?: string }): string;
  /** Ends a subject's connections, with their subscriptions and streams: one client's, or all and their sign-ins. */
  disconnect(subject: string, options?: { client?: string }): void;
}
