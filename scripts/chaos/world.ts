import { setTimeout as sleep } from "node:timers/promises";
import { tempFolder } from "../../test/support/folder.ts";
import { writeConfig } from "../../test/support/server.ts";
import { until } from "../../test/support/wait.ts";
import { Answerers } from "./answerers.ts";
import { App } from "./app.ts";
import { Agent, clientOf, Pusher } from "./clients.ts";
import type { Dice } from "./dice.ts";
import { ADMIN, type Event, type Follower, factOf, History, now, URGENT } from "./history.ts";
import {
  CREATED,
  EVENT_NAMES,
  Host,
  LINKED_THROUGHOUT,
  OPENED,
  PEOPLE,
  SLEEPER,
  SOURCE,
  SUBJECTS,
  WRITTEN,
} from "./host.ts";
import { Issues } from "./issues.ts";
import { startReceiver } from "./receiver.ts";
import { Server } from "./server.ts";

/** The last wait is longer than an access check may be trusted, so a retry on an old check shows. */
export const RETRY_SECONDS = [0.2, 0.6, 1.6];
const REST_MS = {
  host: 80,
  issues: 200,
  pusher: 250,
  webhook: 1500,
  poll: 300,
  stream: 100,
  question: 4000,
  approval: 6000,
};
/** Some pollers come only at every so many turns, and so read events that access has moved away from or towards. */
const SLEEPER_TURNS = 30;
const MODES = ["webhook", "poll", "stream"] as const;

export type World = Awaited<ReturnType<typeof createWorld>>;

/** A host and its API, a server, and clients of every kind, all at work until `stop`. */
export async function createWorld(dice: Dice, patienceMs: number) {
  const folder = tempFolder();
  const history = new History();
  const host = new Host(folder, history, dice.for("host"));
  const issues = new Issues(host, history, dice.for("issues"));
  const app = new App(host.replica, history);
  const server = new Server(folder, history);
  const witnessed = new Map<string, number>();
  const { origin, stop: stopReceiver } = await startReceiver(history, dice.for("receiver"), witness);
  writeConfig(folder, {
    sweepSeconds: 1,
    webhooks: { retrySeconds: RETRY_SECONDS, timeoutSeconds: 2, trustedOrigins: [origin] },
    // The audit at the end asks about every cursor.
    limits: { requestsPerSecond: 100_000 },
    source: { ...SOURCE, api: await app.start() },
  });

  function witness(event: Event): void {
    const happenedAt = history.facts.get(factOf(event))?.at ?? 0;
    witnessed.set(event.name, Math.max(happenedAt, witnessed.get(event.name) ?? 0));
    if (event.data.change === "added") host.noteSeenOpen(event.data.id);
    if (event.name === WRITTEN) host.noteSeenDocument(event.data);
  }

  async function link(subject: string): Promise<void> {
    const since = now();
    await server.command(["accounts", "link"], app.newToken(subject));
    history.users.get(subject)?.hasToken.change(true, { since, at: now() });
  }

  const createKey = (...flags: string[]) => server.command(["keys", "create", ...flags]);
  const clients = new Map<string | null, ReturnType<typeof clientOf>>();
  clients.set(null, clientOf(server, await createKey("--workspace")));
  const clientFor = (subject: string | null) => clients.get(subject) as ReturnType<typeof clientOf>;
  const [ingestKey] = await Promise.all([
    createKey("--ingest"),
    ...PEOPLE.map(async (subject) => {
      clients.set(subject, clientOf(server, await createKey("--subject", subject)));
      await link(subject);
    }),
  ]);
  const pusher = new Pusher({ server, history, dice: dice.for("pusher"), key: ingestKey });

  const answerers = new Answerers({ host, app, server, dice: dice.for("answerers") });
  await answerers.connect();

  const agents: Agent[] = [];
  function follow(
    mode: Follower["mode"],
    subject: string | null,
    name: string,
    { priority, sleepTurns }: { priority?: string; sleepTurns?: number } = {},
  ): void {
    const follower = history.follow(mode, subject, name, priority);
    agents.push(new Agent(follower, clientFor(subject), { history, origin }, sleepTurns));
  }
  for (const [n, name] of EVENT_NAMES.entries()) {
    follow("webhook", name === OPENED ? ADMIN : null, name);
    for (const [s, subject] of SUBJECTS.entries()) {
      follow("webhook", subject, name);
      follow((n + s) % 2 ? "poll" : "stream", subject, name);
    }
    for (const subject of ["ada", "ben"]) follow("poll", subject, name, { sleepTurns: SLEEPER_TURNS });
  }
  follow("poll", SLEEPER, OPENED, { sleepTurns: 2 * SLEEPER_TURNS });
  for (const mode of MODES) {
    // The first is never shown an issue's priority, and the second is at times.
    for (const subject of ["steady", "ada"]) follow(mode, subject, OPENED, { priority: URGENT });
    follow(mode, "ben", WRITTEN, { priority: URGENT });
  }
  follow("poll", "steady", OPENED, { priority: URGENT, sleepTurns: SLEEPER_TURNS });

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
    issues,
    server,
    pusher,
    app,
    agents,
    answerers,
    clientFor,
    link,

    async start() {
      server.start();
      await server.ready();
      await Promise.all(agents.map((agent) => agent.begin()));
      await answerers.begin();
      loops.push(
        repeat(REST_MS.question, () => phase === "writing" && answerers.ask()),
        repeat(REST_MS.approval, () => phase === "writing" && answerers.approve()),
        ...answerers.turns().map((turn) => repeat(REST_MS.poll, turn)),
        repeat(REST_MS.host, () => phase === "writing" && host.step()),
        repeat(REST_MS.issues, () => phase === "writing" && issues.step()),
        repeat(REST_MS.pusher, () => (phase === "writing" || !pusher.isIdle) && pusher.turn()),
        ...agents.map((agent) => repeat(REST_MS[agent.follower.mode], () => agent.turn())),
      );
    },

    /** Waits until something of every type that happens from now on has reached a webhook. */
    async flows() {
      const since = now();
      const flows = (name: string) =>
        until(() => (witnessed.get(name) ?? 0) > since, `${name} flows again`, patienceMs);
      await Promise.all(EVENT_NAMES.map(flows));
    },

    async asksAsEveryone() {
      const since = now();
      const isAsked = (subject: string) => (app.answeredAt.get(subject) ?? 0) > since;
      await until(() => LINKED_THROUGHOUT.every(isAsked), "the app is asked as everyone", patienceMs);
    },

    async noticesHostIsGone() {
      // A server that has stopped answering must not pass for one that has noticed.
      const fails = () =>
        clientFor("steady")
          .call("events/poll", { name: CREATED, cursor: null }, { signal: AbortSignal.timeout(patienceMs) })
          .then(
            () => false,
            ({ data }) => data?.reason === "host_unavailable",
          );
      await until(fails, "polls fail while the host is gone", patienceMs);
    },

    async stopWriting() {
      phase = "draining";
      for (const agent of agents) agent.stayAwake();
      await until(() => pusher.isIdle, "the last push is acknowledged", patienceMs);
    },

    stopClients() {
      phase = "over";
    },

    async stop() {
      phase = "over";
      await server.stop("SIGKILL");
      await Promise.all(loops);
      stopReceiver();
      app.stop();
      host.stop();
    },
  };
}
