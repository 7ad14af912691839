import { setTimeout as sleep } from "node:timers/promises";
import { ingest, subscribeAll, type Target } from "./client.ts";
import { type Benchmark, medians, perSecond, slowdown } from "./measure.ts";
import type { Stage } from "./stage.ts";

/** Lets a server finish its bookkeeping, so that none of it lands in the next contender's time. */
async function rested(stage: Stage, count: number, cause: () => unknown, restMs: number): Promise<number> {
  const millis = await stage.timeDeliveries(count, cause);
  await sleep(restMs);
  return millis;
}

export const throughput: Benchmark = async (stage) => {
  const [subscriptions, events] = [100, 200];
  const total = subscriptions * events;
  const [wakeline, peer, limit] = [await stage.wakeline(), await stage.peer(), await stage.child("limit")];
  await subscribeAll(wakeline, subscriptions, (n) => ({ user: n, url: `${stage.origin}/${n}` }));
  // The peer limits verifications at one host, so its subscriptions share a URL and differ in an idle argument.
  await subscribeAll(peer, subscriptions, (n) => ({ user: 0, url: stage.origin, arguments: { n } }));
  await sleep(500);

  const run = (cause: () => unknown) => () => rested(stage, total, cause, 200);
  const time = await medians(
    { warmUp: 2, rounds: 15 },
    {
      wakeline: run(() => ingest(wakeline, events)),
      limit: run(() => limit.call("send", stage.origin, total)),
      peer: run(() => ingest(peer, events)),
    },
  );
  const work = "100 subscriptions × 200 events";
  const against = (other: number): string =>
    `${perSecond(total, time.wakeline)} against ${perSecond(total, other)}`;
  return [
    {
      work: `${work}, against the limit`,
      ratio: time.limit / time.wakeline,
      atLeast: 0.7,
      figures: against(time.limit),
    },
    {
      work: `${work}, against the peer`,
      ratio: time.peer / time.wakeline,
      atLeast: 2,
      figures: against(time.peer),
    },
  ];
};

/** Servers with `few` and with 10,000 subscriptions, ten to a subject. */
async function smallAndLarge(
  stage: Stage,
  few: number,
  argumentsOf: (n: number) => object,
): Promise<[Target, Target]> {
  const pair: [Target, Target] = [await stage.wakeline(), await stage.wakeline()];
  const wish = (n: number) => ({
    user: Math.floor(n / 10),
    url: `${stage.origin}/${n}`,
    arguments: argumentsOf(n),
  });
  await subscribeAll(pair[0], few, wish);
  await subscribeAll(pair[1], 10_000, wish);
  await sleep(1000);
  return pair;
}

export const oneMatch: Benchmark = async (stage) => {
  const [small, large] = await smallAndLarge(stage, 100, (n) => ({ ticketId: String(n) }));
  const run = (target: Target) => () => rested(stage, 1, () => ingest(target, 1, { ticketId: "7" }), 25);
  const time = await medians({ warmUp: 30, rounds: 101 }, { small: run(small), large: run(large) });
  const work = "One event that matches 1 of 10,000 subscriptions, against 1 of 100";
  return [slowdown(work, time.large, time.small, 2)];
};

export const fanOut: Benchmark = async (stage) => {
  const [small, large] = await smallAndLarge(stage, 1000, () => ({}));
  const run = (target: Target, count: number) => () => rested(stage, count, () => ingest(target, 1), 500);
  const time = await medians(
    { warmUp: 2, rounds: 7 },
    { small: run(small, 1000), large: run(large, 10_000) },
  );
  const work = "One event to 10,000 subscriptions of 1,000 subjects, against 1,000";
  return [slowdown(work, time.large, time.small, 12)];
};

/** A healthy receiver of ticket "mine", beside 200 hung ones that have a backlog and watch these tickets. */
function besideHung(ticketId: string[], work: string): Benchmark {
  return async (stage) => {
    const [alone, crowded] = [await stage.wakeline(), await stage.wakeline()];
    for (const target of [alone, crowded]) {
      await subscribeAll(target, 1, () => ({
        user: 0,
        url: `${stage.origin}/healthy`,
        arguments: { ticketId: "mine" },
      }));
    }
    await subscribeAll(crowded, 200, (n) => ({
      user: n + 1,
      url: `${stage.origin}/hung/${n}`,
      arguments: { ticketId },
    }));
    await ingest(crowded, 100, { ticketId: "theirs" });
    await sleep(3000);

    // Long enough to span the hung attempts' timeouts, and the reconnections that follow.
    const run = (target: Target) => () => rested(stage, 1, () => ingest(target, 1, { ticketId: "mine" }), 25);
    const time = await medians({ warmUp: 30, rounds: 201 }, { alone: run(alone), crowded: run(crowded) });
    const remark = `${await stage.receiver.call("hung")} attempts hung`;
    return [slowdown(work, time.crowded, time.alone, 2, remark)];
  };
}

export const hungNeighbours = besideHung(
  ["theirs"],
  "A healthy receiver beside 200 hung ones, against alone",
);

export const hungOnSameEvent = besideHung(
  ["theirs", "mine"],
  "The same, when the hung ones are owed that event too",
);
