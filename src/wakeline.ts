import type { EventTypes, Wakeline, WakelineOptions } from "./api.ts";
import { createAuth } from "./auth/auth.ts";
import { createAuthenticator } from "./auth/authenticate.ts";
import { createKey } from "./auth/keys.ts";
import { parseSettings, type Settings, withPublicUrl } from "./config/settings.ts";
import { type Core, createCore } from "./core.ts";
import { mayCall } from "./feed/caller.ts";
import { createHttpApp } from "./http.ts";
import { Lifecycle } from "./lifecycle.ts";
import { Endpoint } from "./mcp/endpoint.ts";
import { createExtension } from "./mcp/extension.ts";
import { cleanersOf } from "./retention.ts";
import { systemClock } from "./runtime/clock.ts";
import { UsageError } from "./runtime/errors.ts";
import { silentLogger } from "./runtime/logger.ts";
import { systemResolver } from "./runtime/resolver.ts";
import { type Catalog, createCatalog, scopeEntries } from "./source/catalog.ts";
import type { Source } from "./source/contract.ts";
import { lockDataDir } from "./store/lock.ts";
import { openStore } from "./store/open.ts";
import type { Store } from "./store/store.ts";
import { createNodeHandler } from "./web/node-handler.ts";
import { signInRoutes } from "./web/routes.ts";

/** The server shares its thread with requests, so it waits only briefly for a locked store, then tries again. */
const LOCK_WAIT_MS = 250;

type Hooks = Pick<WakelineOptions, "authenticate" | "signIn">;

/** Opens the data folder and returns a server that is ready to be mounted and started. */
export function createWakeline<const Events extends EventTypes>(
  options: WakelineOptions<Events>,
): Wakeline<Events> {
  const { source, authenticate, signIn, ...rest } = options;
  const { logger = silentLogger, clock = systemClock, resolver = systemResolver, ...input } = rest;
  const settings = withPublicUrl(parseSettings(input));
  const catalog = createCatalog(source);
  checkHeldLimits(settings, source, catalog);

  const unlock = lockDataDir(settings.dataDir);
  let store: Store | undefined;
  const release = (): void => {
    store?.close();
    unlock();
  };
  try {
    store = openStore(settings.dataDir, { lockWaitMs: LOCK_WAIT_MS, logger });
    const core = createCore({ settings, store, source, catalog, clock, resolver, logger });
    return assemble(core, { authenticate, signIn }, release);
  } catch (error) {
    release();
    throw error;
  }
}

function assemble<Events extends EventTypes>(
  core: Core,
  hooks: Hooks,
  release: () => void,
): Wakeline<Events> {
  const { connections, members, subscriptions, followers, store } = core;
  const auth = createAuth(core);
  const lifecycle = new Lifecycle(core, [...auth.cleaners, ...cleanersOf(core)]);
  const endpoint = new Endpoint(core, createAuthenticator(core, auth, hooks.authenticate));
  const app = createHttpApp(core, lifecycle, endpoint, signInRoutes(core, auth, hooks.signIn));
  connections.onChange((connectionId) => {
    const caller = core.findCaller(connectionId);
    if (!caller) return;
    const made = subscriptions.ofOwner(caller).filter((one) => one.connectionId === connectionId);
    subscriptions.end(
      made.filter(({ watch }) => !mayCall(caller, watch.kind.tool)),
      "tool_removed",
    );
    store.afterCommit(() => followers.nudge());
  });

  const stop = async (): Promise<void> => {
    await Promise.all([lifecycle.stop(), endpoint.close()]);
    release();
    await core.source.close?.();
  };
  let started: Promise<void> | undefined;
  let stopped: Promise<void> | undefined;
  const refuseIfStopped = (): void => {
    if (stopped) throw new UsageError("This Wakeline has been stopped. Create a new one.");
  };

  return {
    fetch: async (request) => app.fetch(request),
    nodeHandler: createNodeHandler(app),
    extension: (identify) => createExtension(core, identify),

    async start() {
      refuseIfStopped();
      started ??= lifecycle.start();
      await started;
    },
    stop: () => (stopped ??= stop()),

    async emit(name, data, { id } = {}) {
      refuseIfStopped();
      await core.pusher.push([{ name, id, data }]);
    },
    async sweep() {
      await core.sweeper.sweepNow();
      await core.audiences.settle();
    },

    createKey(id, { tools, label, act = false } = {}) {
      const subject = String(id);
      const acts = act ? "all" : (tools ?? []);
      // The user's row may not be committed yet, and someone who was never a member cannot be suspended.
      const details = { role: "subject", subject, since: null, tools, acts, label } as const;
      const { key, connection } = createKey(connections, details);
      // Binds it to whoever has the id now. If that fails, its first use or the next review does.
      members
        .confirm({ ...connection, subject })
        .catch(() => connections.presumeMember(connection.id))
        .catch(() => {});
      return key;
    },
    disconnect(id, { client } = {}) {
      // A number from untyped code would be bound as 7.0, match nothing and end nothing.
      const subject = String(id);
      if (client === undefined) {
        auth.invites.cancel(subject);
        auth.signIns.endAll(subject);
        core.accounts.unlink(subject);
      }
      for (const connection of connections.ofSubject(subject)) {
        if (client === undefined || connection.clientId === client) connections.revoke(connection.id);
      }
    },
    async resume(id) {
      const subject = String(id);
      const member = await members.find(subject);
      return member !== undefined && members.resume(subject, member);
    },
  };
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
