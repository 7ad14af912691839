import { type Auth, createAuth } from "./auth/auth.ts";
import { createAuthenticator } from "./auth/authenticate.ts";
import { parseSettings, type Settings, withPublicUrl } from "./config/settings.ts";
import { type Core, createCore, type Surroundings } from "./core.ts";
import type { WakelineOptions } from "./embedding.ts";
import { createHttpApp } from "./http.ts";
import { Lifecycle } from "./lifecycle.ts";
import { Endpoint } from "./mcp/endpoint.ts";
import type { ListChanges } from "./mcp/listen.ts";
import { cleanersOf } from "./retention.ts";
import { systemClock } from "./runtime/clock.ts";
import { UsageError } from "./runtime/errors.ts";
import { consoleLogger } from "./runtime/logger.ts";
import { systemResolver } from "./runtime/resolver.ts";
import { type Catalog, createCatalog, scopeEntries } from "./source/catalog.ts";
import type { Source } from "./source/contract.ts";
import { openStore } from "./store/open.ts";

/** The server shares its thread with requests, so it waits only briefly for a locked store, then tries again. */
const STORE_WAIT_MS = 250;

/** Options that have been checked. */
export type Setup = Omit<Surroundings, "store"> & Pick<WakelineOptions, "authenticate" | "signIn">;

/** One config at work on the store. Nothing in it changes: a new config gets a new instance. */
export interface Instance {
  core: Core;
  auth: Auth;
  lifecycle: Lifecycle;
  fetch(request: Request): Response | Promise<Response>;
  /** Ends the work and closes the store. The source stays open. */
  close(): Promise<void>;
}

/** Throws a UsageError for a mistake. It opens nothing. */
export function checkOptions(options: Omit<WakelineOptions, "waitForLockSeconds">): Setup {
  const { source, authenticate, signIn, ...rest } = options;
  const { logger = consoleLogger, clock = systemClock, resolver = systemResolver, ...input } = rest;
  const settings = withPublicUrl(parseSettings(input));
  const catalog = createCatalog(source);
  checkHeldLimits(settings, source, catalog);
  return { settings, source, catalog, clock, resolver, logger, authenticate, signIn };
}

/** The caller holds the data folder's lock. */
export function openInstance(
  { authenticate, signIn, ...outside }: Setup,
  listChanges: ListChanges,
): Instance {
  const { settings, logger } = outside;
  const store = openStore(settings.dataDir, { lockWaitMs: STORE_WAIT_MS, logger, holdsLock: true });
  try {
    const core = createCore({ ...outside, store });
    const auth = createAuth(core);
    const lifecycle = new Lifecycle(core, [...auth.cleaners, ...cleanersOf(core)]);
    const endpoint = new Endpoint(core, createAuthenticator(core, auth, authenticate), listChanges);
    const loadSite = async () => (await import("./web/site.ts")).createSite(core, auth, signIn);
    const app = createHttpApp(core, lifecycle, endpoint, loadSite);
    const close = async (): Promise<void> => {
      await Promise.all([lifecycle.stop(), endpoint.close()]);
      store.close();
    };
    return { core, auth, lifecycle, fetch: app.fetch, close };
  } catch (error) {
    store.close();
    throw error;
  }
}

// A limit that names no scope, or that the source cannot count, would never refuse anything.
function checkHeldLimits({ limits }: Settings, source: Source, { events }: Catalog): void {
  const scopes = [...events.values()].flatMap((kind) => scopeEntries(kind.scope).map(([scope]) => scope));
  for (const scope of Object.keys(limits.heldPerSubject)) {
    if (!scopes.includes(scope))
      throw new UsageError(`limits.heldPerSubject.${scope}: no event has a scope of this name`);
    if (!source.countHeld)
      throw new UsageError("limits.heldPerSubject: the source needs a countHeld() for this limit");
  }
}
