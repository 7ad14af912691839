import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { until } from "../../test/support/wait.ts";
import { APP_FAULTS } from "./app-faults.ts";
import { now, whileSet } from "./history.ts";
import { EVENT_NAMES } from "./host.ts";
import type { World } from "./world.ts";

const HOUR_MS = 3_600_000;
/** Well past the second for which an access check may be trusted. */
const OUTAGE_MS = 1500;
const CALM_MS = 15_000;

type Fault = (world: World) => Promise<void>;

/** Each begins and ends with a server that has been started. */
export const FAULTS = {
  async SIGKILL(world) {
    // One in five strikes while the server starts and recovers from the last.
    if (world.dice.below(5) > 0) await world.server.ready();
    await sleep(world.dice.below(900));
    await world.server.restart("SIGKILL");
  },

  async SIGTERM(world) {
    await world.server.ready();
    await sleep(world.dice.below(900));
    const code = await world.server.restart("SIGTERM");
    if (code !== 0) world.history.surprises.push(`the server left with code ${code} on SIGTERM`);
  },

  async pause(world) {
    const { history, dice } = world;
    const name = dice.pick(EVENT_NAMES);
    await world.server.ready();
    await world.server.command(["pause", name]);
    history.paused.change(name, { since: now(), at: now() });
    await sleep(OUTAGE_MS);
    await world.server.restart("SIGKILL");
    await world.server.ready();
    await sleep(OUTAGE_MS);
    history.paused.change(null, { since: now(), at: now() });
    await world.server.command(["release", name]);
    await world.flows();
  },

  // The model holds the server to its answers from the time of recording only where it had the peace to get them.
  async nothing(world) {
    await world.flows();
    await sleep(CALM_MS);
  },

  "full disk": (world) =>
    storeOutage(world, () => {
      const { pid, storePath } = world.server;
      const limitFiles = (bytes: number | string) =>
        execFileSync("prlimit", [`--pid=${pid}`, `--fsize=${bytes}:`]);
      // Either no room at all, or room that runs out in the middle of a write.
      limitFiles(world.dice.pick([0, Math.min(statSync(`${storePath}-wal`).size + 10_000, 1_000_000)]));
      return () => limitFiles("unlimited");
    }),

  "locked store": (world) =>
    storeOutage(world, () => {
      const db = new Database(world.server.storePath, { timeout: 60_000 }).exec("BEGIN IMMEDIATE");
      return () => db.close();
    }),

  async "host gone"(world) {
    await world.server.ready();
    await whileSet(world.history.isCutOff, async () => {
      const bringBack = world.host.vanish();
      await world.noticesHostIsGone();
      await sleep(OUTAGE_MS);
      bringBack();
      await world.flows();
    });
  },

  "clock forward": (world) => stepClock(world, HOUR_MS),
  "clock back": (world) => stepClock(world, -HOUR_MS),

  ...APP_FAULTS,
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof FAULTS;

async function storeOutage(world: World, begin: () => () => void): Promise<void> {
  const { server, pusher } = world;
  await server.ready();
  const { refusals } = pusher;
  await whileSet(world.history.isCutOff, async () => {
    const end = begin();
    try {
      await until(() => pusher.refusals > refusals, "/ingest refuses what it cannot store", world.patienceMs);
      await sleep(OUTAGE_MS);
    } finally {
      end();
    }
  });
  await world.flows();
}

async function stepClock(world: World, ms: number): Promise<void> {
  const { server, history } = world;
  await world.flows();
  const since = now();
  server.shiftClock(history.clockShift.current + ms);
  await world.flows();
  history.clockShift.change(history.clockShift.current + ms, { since, at: now() });
}
