import { setTimeout as sleep } from "node:timers/promises";
import { tempFolder } from "../../test/support/folder.ts";
import { runCli, writeConfig } from "../../test/support/server.ts";
import { until } from "../../test/support/wait.ts";
import { Agent, clientOf, Pusher } from "./clients.ts";
import type { Dice } from "./dice.ts";
import { type Event, factOf, History, now } from "./history.ts";
import { CREATED, EVENT_NAMES, Host, SOURCE, SUBJECTS, WRITTEN } from "./host.ts";
import { startReceiver } from "./receiver.ts";
import { Server } from "./server.ts";

/** The last wait is longer than an access check may be trusted, so a retry on an old check shows. */
export const RETRY_SECONDS = [0.2, 0.6, 1.6];
const REST_MS = { host: 80, pusher: 250, webhook: 1500, poll: 300, stream: 100 };
/** Some pollers come only at every so many turns, and so read events that access has moved away from or towards. */
const SLEEPER_TURNS = 30;

export type World = Awaited<ReturnType<typeof createWorld>>;

/** A host, a server, and clients of every kind, all at work until `stop`. */
export async function createWorld(dice: Dice, patienceMs: number) {
  const folder = tempFolder();
  const history = new History();
  const host = new Host(folder, history, dice.for("host"));
  const server = new Server(folder, history);
  const witnessed = new Map<string, number>();
  const { origin, stop: stopReceiver } = await startReceiver(history, dice.for("receiver"), witness);
  writeConfig(folder, {
    sweepSeconds: 1,
    webhooks: { retrySeconds: RETRY_SECONDS, timeoutSeconds: 2, trustedOrigins: [origin] },
    // The audit at the end asks about every cursor.
    limits: { requestsPerSecond: 100_000 },
    source: SOURCE,
  });

  function witness(event: Event): void {
    const happenedAt = history.facts.get(factOf(event))?.at ?? 0;
    witnessed.set(event.name, Math.max(happenedAt, witnessed.get(event.name) ?? 0));
    if (event.data.change === "added") host.noteSeenOpen(event.data.id);
    if (event.name === WRITTEN) host.noteSeenDocument(event.data);
  }

  async function createKey(...flags: string[]): Promise<string> {
    const { code, stdout, stderr } = await runCli(["keys", "create", ...flags], { cwd: folder });
    if (code !== 0) throw new Error(stderr);
    return stdout.trim();
  }

  const auditor = clientOf(server, await createKey("--workspace"));
  const [ingestKey, ...keys] = await Promise.all([
    createKey("--ingest"),
    ...SUBJECTS.map((subject) => createKey("--subject", subject)),
  ]);
  const clients = keys.map((key) => clientOf(server, key));
  const pusher = new Pusher({ server, history, dice: dice.for("pusher"), key: ingestKey });
  const agents = EVENT_NAMES.flatMap((name, n) => [
    new Agent(history.follow("webhook", null, name), auditor, { history, origin }),
    ...SUBJECTS.flatMap((subject, s) =>
      (["webhook", (n + s) % 2 ? "poll" : "stream"] as const).map(
        (mode) => new Agent(history.follow(mode, subject, name), clients[s], { history, origin }),
      ),
    ),
  ]);

  const sleepers = EVENT_NAMES.flatMap((name) =>
    [1, 2].map(
      (s) =>
        new Agent(
          history.follow("poll", SUBJECTS[s] as string, name),
          clients[s],
          { history, origin },
          SLEEPER_TURNS,
        ),
    ),
  );
  agents.push(...sleepers);

  const loops: Promise<void>[] = [];
  let phase: "writing" | "draining" | "over" = "writing";
  async function repeat(restMs: number, turn: () => unknown): Promise<void> {
    for (; phase !== "over"; await sleep(restMs)) await turn();
  }

  return {
    dice: dice.for("faults"),
    patienceMs,
    history,
    host,
    server,
    pusher,
    auditor,
    agents,

    async start() {
      server.start();
      await server.ready();
      await Promise.all(agents.map((agent) => agent.begin()));
      loops.push(
        repeat(REST_MS.host, () => phase === "writing" && host.step()),
        repeat(REST_MS.pusher, () => (phase === "writing" || !pusher.isIdle) && pusher.turn()),
        ...agents.map((agent) => repeat(REST_MS[agent.follower.mode], () => agent.turn())),
      );
    },

    /** Waits until something of every type that happens from now on has reached a webhook. */
    async flows() {
      const since = now();
      const hasFlowed = (name: string) => (witnessed.get(name) ?? 0) > since;
      await until(() => EVENT_NAMES.every(hasFlowed), "events of every type flow again", patienceMs);
    },

    async command(...args: string[]) {
      const { code, stderr } = await runCli(args, { cwd: folder });
      if (code !== 0) throw new Error(stderr);
    },

    async noticesHostIsGone() {
      const fails = () => clients[0].poll(CREATED).then(() => false, Boolean);
      await until(fails, "polls fail while the host is gone", patienceMs);
    },

    async stopWriting() {
      phase = "draining";
      await until(() => pusher.isIdle, "the last push is acknowledged", patienceMs);
    },

    async stop() {
      phase = "over";
      await server.stop("SIGKILL");
      await Promise.all(loops);
      stopReceiver();
      host.stop();
    },
  };
}
