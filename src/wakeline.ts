import { createAuth } from "./auth/auth.ts";
import { createKey } from "./auth/keys.ts";
import { offboard } from "./auth/offboard.ts";
import { type Core, createCore } from "./core.ts";
import type { EventTypes, Wakeline, WakelineOptions } from "./embedding.ts";
import { checkOptions } from "./instance.ts";
import { createExtension } from "./mcp/extension.ts";
import { SECOND } from "./runtime/clock.ts";
import { UsageError } from "./runtime/errors.ts";
import { openStore } from "./store/open.ts";
import { Supervisor } from "./supervisor.ts";
import { createNodeHandler } from "./web/node-handler.ts";

/**
 * Opens the data folder and returns a server that is ready to be mounted and started. While another Wakeline has the
 * folder, it answers "try again", and takes over when that one stops.
 */
export function createWakeline<const Events extends EventTypes>(
  options: WakelineOptions<Events>,
): Wakeline<Events> {
  const { waitForLockSeconds = 300, ...rest } = options;
  if (!(waitForLockSeconds >= 0)) throw new UsageError("waitForLockSeconds: must be a number from 0");
  const supervisor = new Supervisor(checkOptions(rest), waitForLockSeconds * SECOND);
  const fetch = (request: Request): Promise<Response> => supervisor.fetch(request);

  /** These cannot wait for the lock, so until it is ours they work beside its holder, as a command does. */
  function withCore<Result>(work: (core: Core) => Result): Result {
    if (supervisor.instance) return work(supervisor.instance.core);
    const store = openStore(supervisor.setup.settings.dataDir);
    try {
      return work(createCore({ ...supervisor.setup, store }));
    } finally {
      store.close();
    }
  }

  return {
    fetch,
    nodeHandler: createNodeHandler(fetch),
    extension: (identify) => createExtension(() => supervisor.instance?.core, identify),
    start: () => supervisor.start(),
    stop: () => supervisor.stop(),

    async emit(name, data, { id } = {}) {
      supervisor.refuseIfStopped();
      const { core } = supervisor.instance ?? (await supervisor.ready());
      await core.pusher.emit({ name, id, data });
    },
    async sweep() {
      const { core } = await supervisor.ready();
      await core.sweeper.sweepNow();
      await core.questions.settle();
    },

    createKey: (id, { tools, label, act = false, ask = false } = {}) =>
      withCore(({ connections, members, accounts }) => {
        const subject = String(id);
        accounts.requireKnownHolder(subject);
        const acts = act || (ask && !tools) ? "all" : (tools ?? []);
        const asks = ask ? "all" : ([] as const);
        // The user's row may not be committed yet, and someone who was never a member cannot be suspended.
        const details = { role: "subject", subject, since: null, tools, acts, asks, label } as const;
        const { key, connection } = createKey(connections, details);
        // Binds it to whoever has the id now. If that fails, its first use or the next review does.
        members
          .confirm({ ...connection, subject })
          .catch(() => connections.presumeMember(connection.id))
          .catch(() => {});
        return key;
      }),
    disconnect: (id, { client } = {}) =>
      withCore((core) => {
        // A number from untyped code would be bound as 7.0, match nothing and end nothing.
        const subject = String(id);
        const { connections } = core;
        if (client === undefined)
          return void offboard(core, supervisor.instance?.auth ?? createAuth(core), subject);
        for (const connection of connections.ofSubject(subject)) {
          if (connection.clientId === client) connections.revoke(connection.id);
        }
      }),
    async resume(id) {
      const { members } = (await supervisor.ready()).core;
      const subject = String(id);
      const member = await members.find(subject);
      return member !== undefined && members.resume(subject, member);
    },
  };
}
