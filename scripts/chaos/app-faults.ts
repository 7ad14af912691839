import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../test/support/wait.ts";
import type { Front, Reply } from "./app.ts";
import { now, whileSet } from "./history.ts";
import { LINKED_THROUGHOUT } from "./host.ts";
import type { World } from "./world.ts";

const SPELL_MS = 3000;
/** The server allows for a lag of five seconds. */
const MAX_LAG_MS = 4500;
const REQUESTS_PER_SECOND = 3;
/** One request in this many hangs. */
const HANGS = 6;

/** Each begins and ends with a server that has been started. Half of them have a kill in the middle. */
export const APP_FAULTS = {
  async "API lags"(world) {
    const { appLagMs } = world.history;
    const lagMs = MAX_LAG_MS - world.dice.below(3000);
    await world.server.ready();
    appLagMs.change(lagMs, { since: now(), at: now() });
    await spell(world, lagMs + SPELL_MS / 2);
    appLagMs.change(0, { since: now(), at: now() });
  },

  async "API refuses with 200"(world) {
    const { app } = world;
    const dice = world.dice.for(`refusals ${world.dice.below(1e9)}`);
    await world.server.ready();
    app.refusal = (id) => ({
      status: 200,
      body: dice.pick([{ id, error: "Permission denied" }, { message: `No issue ${id}` }, {}]),
    });
    await spell(world, SPELL_MS);
    app.refusal = undefined;
  },

  "API limits"(world) {
    const used = new Map<string, number>();
    return behind(world, SPELL_MS, (answer, token) => {
      const window = `${token} ${Math.floor(now() / 1000)}`;
      const count = (used.get(window) ?? 0) + 1;
      used.set(window, count);
      return count <= REQUESTS_PER_SECOND
        ? answer()
        : { status: 429, body: { message: "Slow down" }, headers: { "retry-after": "1" } };
    });
  },

  // The first to hang is never answered. The others are, after longer than their neighbours' yeses may be trusted.
  "API hangs"(world) {
    const dice = world.dice.for(`hangs ${world.dice.below(1e9)}`);
    let hung = 0;
    return behind(world, SPELL_MS, (answer) => {
      if (dice.below(HANGS) > 0) return answer();
      return hung++ === 0 ? new Promise(() => {}) : sleep(1500 + dice.below(2000)).then(answer);
    });
  },

  "maintenance notice": (world) => maintenance(world, { status: 200, body: { maintenance: true } }),
  "maintenance 503": (world) => maintenance(world, { status: 503, body: "<h1>Back soon</h1>" }),
  "proxy's 404": (world) => maintenance(world, { status: 404, body: "404 page not found" }),
  "firewall's 403": (world) => maintenance(world, { status: 403, body: "<h1>Access denied</h1>" }),

  async "dead token"(world) {
    const subject = world.dice.pick(LINKED_THROUGHOUT);
    await failing(world, async () => {
      const since = now();
      world.app.revokeTokens(subject);
      world.history.users.get(subject)?.hasToken.change(false, { since, at: now() });
      await spell(world, SPELL_MS);
      await world.link(subject);
    });
  },
} satisfies Record<string, (world: World) => Promise<void>>;

function maintenance(world: World, reply: Reply): Promise<void> {
  return behind(world, 1000 + world.dice.below(1000), () => reply);
}

function behind(world: World, ms: number, front: Front): Promise<void> {
  const { app } = world;
  return failing(world, async () => {
    app.front = front;
    await spell(world, ms);
    app.front = undefined;
    await until(() => app.isIdle, "the server gives up on a request that hangs", world.patienceMs);
  });
}

/** The app counts as failing until the server is asking it as everyone again. */
async function failing(world: World, fault: () => Promise<void>): Promise<void> {
  await world.server.ready();
  await world.asksAsEveryone();
  await whileSet(world.history.isAppFailing, async () => {
    await fault();
    await world.asksAsEveryone();
  });
}

async function spell({ dice, server }: World, ms: number): Promise<void> {
  const killAfterMs = dice.below(2 * ms);
  const end = sleep(ms);
  if (killAfterMs < ms) await sleep(killAfterMs).then(() => server.restart("SIGKILL"));
  await end;
}
