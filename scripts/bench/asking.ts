import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import pLimit from "p-limit";
import { request } from "undici";
import { until } from "../../test/support/wait.ts";
import { nowMs } from "./child.ts";
import { call, type Polled, send, subscribeAll, type Target } from "./client.ts";
import { type Benchmark, type Finding, medians, slowdown, timed } from "./measure.ts";
import { linkAll, memoryMiB, type Stage } from "./stage.ts";

const ANSWER_MS = 50;
/** The default of `source.api.concurrency`. */
const AT_ONCE = 4;
/** Each person may see one ticket in this many. */
const ONE_IN = 20;
/** By then, every `whoami` that was put off has been made. */
const SETTLED_MS = 125_000;

/** Wakeline beside an app that decides, with a webhook for each person unless they are to read. */
async function besideApp(
  stage: Stage,
  people: number,
  { oneIn = ONE_IN, bytes = 0, hasActor = false, heapMiB = 0, hasWebhooks = true } = {},
) {
  const app = await stage.child("app", ...[ANSWER_MS, oneIn, bytes].map(String));
  const url = await app.call<string>("origin");
  // The actor is one of those who may see the ticket.
  const query = `SELECT id AS ticketId, title, (${oneIn} - 7 * id % ${oneIn}) % ${oneIn} AS actorId FROM tickets`;
  const source = {
    api: { url, headers: { "X-Token": "{token}" }, whoami: { get: "/me", subject: "id" } },
    tools: { get_ticket: { description: "A ticket", input: { ticketId: "string" }, get: "/{ticketId}" } },
    events: {
      detected: {
        description: "A ticket",
        tool: "get_ticket",
        detect: { mode: "append", query, key: "ticketId", cursor: "ticketId" },
        payload: { ticketId: "string", title: "string" },
        actor: hasActor ? "actorId" : undefined,
      },
    },
  };
  const wakeline = await stage.wakeline({
    source,
    nodeFlags: heapMiB ? [`--max-old-space-size=${heapMiB}`] : [],
  });
  linkAll(wakeline.dataDir, people);
  if (hasWebhooks)
    await subscribeAll(wakeline, people, (n) => ({ user: n, name: "detected", url: `${stage.origin}/${n}` }));
  await sleep(300);

  const insert = wakeline.host.prepare("INSERT INTO tickets (team_id, title) VALUES (1, 'A ticket')");
  const inTurn = pLimit(AT_ONCE);
  const ask = async () => (await request(url)).body.text();
  return {
    app,
    wakeline,
    requests: () => app.call<number>("requests"),
    open: wakeline.host.transaction((count: number) => Array.from({ length: count }, () => insert.run())),
    bare: (count: number) => timed(() => Promise.all(Array.from({ length: count }, () => inTurn(ask)))),
  };
}

export const askApp: Benchmark = async (stage) => {
  const people = 50;
  const { open, bare } = await besideApp(stage, people, { oneIn: 1 });
  const time = await medians(
    { warmUp: 2, rounds: 9 },
    {
      wakeline: () => sleep(300).then(() => stage.timeDeliveries(people, () => open(1))),
      bare: () => bare(people),
    },
  );
  const work = "Commit to 50 people's webhooks, each of whom may see it, against the bare requests";
  return [slowdown(work, time.wakeline, time.bare, 1.5)];
};

export const askBurst: Benchmark = async (stage) => {
  const [people, events] = [40, 30];
  const limit = people * events;
  const timings: Finding[] = [];
  const counts: (() => Promise<Finding>)[] = [];
  for (const hasActor of [false, true]) {
    const { wakeline, open, bare, requests } = await besideApp(stage, people, { hasActor });
    const burst = `40 people × 30 events at once, ${hasActor ? "with" : "without"} an actor`;
    const bareMs = await bare(limit);
    const before = await requests();
    const delivering = stage.timeDeliveries(limit / ONE_IN, () => open(events));
    const calls: number[] = [];
    const read = { name: "get_ticket", arguments: { ticketId: "20" } };
    for (let n = 0; n < 5; n++)
      calls.push(await sleep(2000).then(() => timed(() => call(wakeline, 0, "tools/call", read))));
    timings.push(
      slowdown(`${burst}: the last delivery, against the bare requests`, await delivering, bareMs, 1.45),
    );
    if (hasActor)
      timings.push(
        slowdown(
          "The slowest of five tool calls meanwhile, against one answer",
          Math.max(...calls),
          ANSWER_MS,
          4,
        ),
      );
    // What is left is asked before the next run begins.
    await sleep(3000);
    counts.push(async () => {
      const made = (await requests()) - before;
      const figures = `${made} against ${limit}, with the tool calls' 10`;
      return {
        work: `${burst}: requests, against the limit`,
        ratio: made / limit,
        atMost: hasActor ? 1.1 : 1.3,
        figures,
      };
    });
  }
  await sleep(SETTLED_MS);
  return [...(await Promise.all(counts.map((count) => count()))), ...timings];
};

/** Each begins to follow the events as one person, until the stage ends by killing the server. */
const READERS = {
  async streams(target: Target, user: number, onEvent: () => void): Promise<void> {
    const { body } = await send(target, user, "events/stream", { name: "detected" });
    const parser = createParser({ onEvent: ({ data }) => data.includes('"eventId"') && onEvent() });
    body.on("data", (chunk) => parser.feed(String(chunk))).on("error", () => {});
  },
  async polls(target: Target, user: number, onEvent: () => void): Promise<void> {
    const poll = (cursor?: string) => call<Polled>(target, user, "events/poll", { name: "detected", cursor });
    const goOn = async ({ events, cursor, hasMore, nextPollMs }: Polled): Promise<void> => {
      events.forEach(onEvent);
      await sleep(hasMore ? 0 : nextPollMs, undefined, { ref: false });
      return poll(cursor).then(goOn);
    };
    goOn(await poll()).catch(() => {});
  },
};

export const askBurstInOrder: Benchmark = async (stage) => {
  const [people, events] = [40, 30];
  const limit = people * events;
  const counts: (() => Promise<Finding>)[] = [];
  for (const [mode, follow] of Object.entries(READERS)) {
    const { wakeline, open, requests } = await besideApp(stage, people, {
      hasActor: true,
      hasWebhooks: false,
    });
    let received = 0;
    await Promise.all(Array.from({ length: people }, (_, user) => follow(wakeline, user, () => received++)));
    const before = await requests();
    open(events);
    await until(() => received >= limit / ONE_IN);
    await sleep(3000);
    counts.push(async () => {
      const made = (await requests()) - before;
      const work = `40 people × 30 events at once, with an actor, read over ${mode}: requests, against the limit`;
      return { work, ratio: made / limit, atMost: 1.1, figures: `${made} against ${limit}` };
    });
  }
  await sleep(SETTLED_MS);
  return Promise.all(counts.map((count) => count()));
};

export const askSteadily: Benchmark = async (stage) => {
  const [people, everyMs, events] = [200, 4000, 45];
  const { open, requests } = await besideApp(stage, people);
  const each = people / ONE_IN;
  const total = (await stage.receiver.call<number>("count")) + events * each;
  const began = nowMs();
  for (let n = 0; n < events; n++) await sleep(began + n * everyMs - nowMs()).then(() => open(1));
  const lastAt = nowMs();
  const behindMs = (await stage.receiver.call<number>("reached", total)) - lastAt;
  const remark = `${((await requests()) / people / events).toFixed(2)} requests per person and event`;
  const work = "200 people, an event every 4 s for three minutes: the last delivery, against those 4 s";
  return [slowdown(work, behindMs, everyMs, 1, remark)];
};

export const appDown: Benchmark = async (stage) => {
  const people = 10;
  const { app, open, requests } = await besideApp(stage, people, { oneIn: 1 });
  await stage.timeDeliveries(people, () => open(1));
  await app.call("setDown", true);
  open(5);
  await sleep(20_000);
  const before = await requests();
  await sleep(20_000);
  const made = (await requests()) - before;
  const backMs = await stage.timeDeliveries(5 * people, () => app.call("setDown", false));
  return [
    {
      work: "The app is down, 10 people: requests a second after 20 s",
      ratio: made / 20,
      atMost: 1,
      figures: `${made} in 20 s`,
    },
    slowdown("From its return to the last delivery, against 10 s", backMs, 10_000, 1),
  ];
};

export const largeAnswers: Benchmark = async (stage) => {
  const [people, events] = [10, 50];
  const { open, bare } = await besideApp(stage, people, { oneIn: 1, bytes: 425 * 1024, heapMiB: 192 });
  const time = await stage.timeDeliveries(people * events, () => open(events));
  const work = "500 answers of 425 KiB in a heap of 192 MiB, against as many bare refusals";
  return [slowdown(work, time, await bare(people * events), 1.45)];
};

export const idleMemory: Benchmark = async (stage) => {
  const script =
    'require("http").createServer((_, r) => r.end()).listen(0, "127.0.0.1", () => console.error("ready"))';
  const bare = await stage.node(["--eval", script], "ready");
  const { wakeline, open } = await besideApp(stage, 1, { oneIn: 1 });
  await stage.timeDeliveries(1, () => open(1));
  await sleep(35_000);
  const [ours, theirs] = [memoryMiB(wakeline.process, "VmRSS"), memoryMiB(bare.process, "VmRSS")];
  const figures = `${ours.toFixed(0)} MiB against ${theirs.toFixed(0)} MiB`;
  return [
    {
      work: "Idle memory after one event, against a bare Node HTTP server",
      ratio: ours / theirs,
      atMost: 2.2,
      figures,
    },
  ];
};
