import type { IncomingMessage, ServerResponse } from "node:http";
import { toNodeHandler } from "h3/node";
import type { z } from "zod";
import { createAuth } from "./auth/auth.ts";
import { createAuthenticator } from "./auth/authenticate.ts";
import { createKey } from "./auth/keys.ts";
import { parseSettings, type SettingsInput, withPublicUrl } from "./config/settings.ts";
import { createCore } from "./core.ts";
import { createHttpApp } from "./http.ts";
import { Lifecycle } from "./lifecycle.ts";
import { Endpoint } from "./mcp/endpoint.ts";
import { cleanersOf } from "./retention.ts";
import { type Clock, systemClock } from "./runtime/clock.ts";
import { type Logger, silentLogger } from "./runtime/logger.ts";
import { createCatalog } from "./source/catalog.ts";
import type { EventType, Source } from "./source/contract.ts";
import { lockDataDir, openStore } from "./store/open.ts";
import type { HostSignIn } from "./web/people.ts";
import { signInRoutes } from "./web/routes.ts";
import { type Resolver, systemResolver } from "./webhooks/address-guard.ts";

/** The server shares its thread with requests, so it waits only briefly for a locked store, then tries again. */
const LOCK_WAIT_MS = 250;

type EventTypes = Record<string, EventType>;

export interface WakelineOptions<Events extends EventTypes = EventTypes> extends SettingsInput {
  /** Wakeline closes it on `stop()`. */
  source: Source<Events>;
  /** Without one, nothing is printed. A pino logger fits. */
  logger?: Logger;
  /** Lets the host say who is signed in, for the consent page and `/connections`. */
  signIn?: HostSignIn;
  clock?: Clock;
  resolver?: Resolver;
}

export interface Wakeline<Events extends EventTypes = EventTypes> {
  /** Serves a web-standard request. */
  fetch(request: Request): Promise<Response>;
  /** Serves a request from `node:http`, Express and the like. */
  nodeHandler(request: IncomingMessage, response: ServerResponse): void;
  /** Begins to detect and deliver. Resolves once every event type has had its first sweep. */
  start(): Promise<void>;
  /** Finishes or shelves the work under way and closes everything. It cannot be started again. */
  stop(): Promise<void>;
  /** Records an event, and resolves once it is on disk. A repeated `id` is ignored. */
  emit<Name extends keyof Events & string>(
    name: Name,
    data: z.input<Events[Name]["payload"]>,
    options?: { id?: string },
  ): Promise<void>;
  /** Looks for changes now, and resolves once what it found is recorded. */
  sweep(): Promise<void>;
  /** Makes an API key for a subject. It cannot be read again. */
  createKey(subject: string, options?: { tools?: string[]; label?: string }): string;
  /** Ends all of a subject's connections, with their subscriptions and streams, and signs them out. */
  disconnect(subject: string): void;
}

/** Opens the data folder and returns a server that is ready to be mounted and started. */
export function createWakeline<const Events extends EventTypes>(
  options: WakelineOptions<Events>,
): Wakeline<Events> {
  const {
    source,
    signIn,
    logger = silentLogger,
    clock = systemClock,
    resolver = systemResolver,
    ...input
  } = options;
  const settings = withPublicUrl(parseSettings(input));
  const catalog = createCatalog(source);

  const unlock = lockDataDir(settings.dataDir);
  const store = openStore(settings.dataDir, { lockWaitMs: LOCK_WAIT_MS });
  const core = createCore({ settings, store, source, catalog, clock, resolver, logger });
  const auth = createAuth(core);
  const lifecycle = new Lifecycle(core, [...auth.cleaners, ...cleanersOf(core)]);
  const endpoint = new Endpoint(core, createAuthenticator(core, auth));
  const app = createHttpApp(core, lifecycle, endpoint, signInRoutes(core, auth, signIn));

  const stop = async (): Promise<void> => {
    await Promise.all([lifecycle.stop(), endpoint.close()]);
    store.close();
    unlock();
    await source.close?.();
  };
  let started: Promise<void> | undefined;
  let stopped: Promise<void> | undefined;

  return {
    fetch: async (request) => app.fetch(request),
    nodeHandler: toNodeHandler(app),
    start: () => (started ??= lifecycle.start()),
    stop: () => (stopped ??= stop()),
    async emit(name, data, { id } = {}) {
      await core.pusher.push([{ name, id, data }]);
    },
    sweep: () => core.sweeper.sweepNow(),
    createKey: (subject, details) =>
      createKey(core.connections, { ...details, role: "subject", subject }).key,
    disconnect(subject) {
      auth.invites.cancel(subject);
      auth.signIns.endAll(subject);
      for (const { id } of core.connections.ofSubject(subject)) core.connections.revoke(id);
    },
  };
}
