import { createHmac, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { request } from "undici";
import { ingest, subscribeAll, type Target } from "./client.ts";
import { type Benchmark, medians, perSecond, quantile, slowdown, timed } from "./measure.ts";
import { linkAll, type Stage } from "./stage.ts";

const SECRET = "the hook's secret";
const SWEEP_MS = 30_000;
const ANSWER_MS = 50;

/** Wakeline with no database, and with one event type for /ingest and one for a hook. */
async function withHook(stage: Stage) {
  const url = await (await stage.child("app", String(ANSWER_MS))).call<string>("origin");
  const pushed = {
    description: "A ticket",
    tool: "get_ticket",
    payload: { ticketId: "string", title: "string", teamId: "integer" },
  };
  const row = "ticket.{ 'ticketId': id, 'title': title, 'teamId': team.id }";
  return stage.wakeline({
    source: {
      type: "api",
      path: undefined,
      member: undefined,
      scopes: undefined,
      api: { url, headers: { "X-Token": "{token}" }, whoami: { get: "/me", subject: "id", since: "id" } },
      hooks: { app: { verify: "github", secret: SECRET } },
      tools: { get_ticket: { description: "A ticket", input: { ticketId: "string" }, get: "/{ticketId}" } },
      events: { pushed, hooked: { ...pushed, hook: { from: "app", when: "action = 'opened'", row } } },
    },
  });
}

async function callHook({ origin }: Target): Promise<void> {
  const body = JSON.stringify({ action: "opened", ticket: { id: "1", title: "A ticket", team: { id: 1 } } });
  const headers = {
    "content-type": "application/json",
    "x-github-delivery": randomUUID(),
    "x-hub-signature-256": `sha256=${createHmac("sha256", SECRET).update(body).digest("hex")}`,
  };
  const answer = await (await request(`${origin}/hooks/app`, { method: "POST", headers, body })).body.text();
  if (!answer.includes('"recorded"')) throw new Error(`/hooks/app: ${answer}`);
}

export const hookLatency: Benchmark = async (stage) => {
  const wakeline = await withHook(stage);
  linkAll(wakeline.dataDir, 1);
  await subscribeAll(wakeline, 1, () => ({ user: 0, name: "hooked", url: stage.origin }));
  await sleep(500);
  const times: number[] = [];
  for (let n = -20; n < 300; n++) {
    const time = await stage.timeDeliveries(1, () => callHook(wakeline));
    if (n >= 0) times.push(time);
    await sleep(10);
  }
  const work = "From a hook's POST to our webhook at p99, against the sweep";
  return [slowdown(work, quantile(times, 0.99), SWEEP_MS, 0.01, `the app answers in ${ANSWER_MS} ms`)];
};

export const hookRate: Benchmark = async (stage) => {
  const [wakeline, count, inTurn] = [await withHook(stage), 2000, pLimit(16)];
  const run = (send: () => Promise<void>) => () =>
    timed(() => Promise.all(Array.from({ length: count }, () => inTurn(send))));
  const time = await medians(
    { warmUp: 2, rounds: 9 },
    { hooks: run(() => callHook(wakeline)), ingest: run(() => ingest(wakeline, 1)) },
  );
  return [
    {
      work: "Hooks taken, 16 at once, against single events at /ingest",
      ratio: time.ingest / time.hooks,
      atLeast: 0.7,
      figures: `${perSecond(count, time.hooks)} against ${perSecond(count, time.ingest)}`,
    },
  ];
};
