import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../test/support/wait.ts";
import { nowMs } from "./child.ts";
import { ingest, subscribeAll, type Target } from "./client.ts";
import {
  type Benchmark,
  type Finding,
  LIMIT_PER_SECOND,
  medians,
  perSecond,
  SLOW_MS,
  slowdown,
} from "./measure.ts";
import type { Stage } from "./stage.ts";

const SWEEP_MS = 30_000;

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
      atLeast: 0.9,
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
  return [{ ...slowdown(work, time.large, time.small, 12), maxMiB: 250 }];
};

/** A healthy receiver of ticket "mine", beside 200 hung ones that have a backlog and watch these tickets. */
function besideHung(
  ticketId: string[],
  judge: (crowded: number, alone: number, remark: string) => Finding,
): Benchmark {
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
    return [judge(time.crowded, time.alone, remark)];
  };
}

export const hungNeighbours = besideHung(["theirs"], (crowded, alone, remark) =>
  slowdown("A healthy receiver beside 200 hung ones, against alone", crowded, alone, 2, remark),
);

export const hungOnSameEvent = besideHung(["theirs", "mine"], (crowded, _, remark) =>
  slowdown("The same when they are owed that event too, against the sweep", crowded, SWEEP_MS, 0.01, remark),
);

/** A server with 1,000 subscriptions of 100 subjects, each at its own path under `folder`. */
async function thousandAt(stage: Stage, folder: string): Promise<Target> {
  const target = await stage.wakeline();
  await subscribeAll(target, 1000, (n) => ({ user: n % 100, url: `${stage.origin}/${folder}/${n}` }));
  await sleep(500);
  return target;
}

export const slowOrigin: Benchmark = async (stage) => {
  const target = await thousandAt(stage, "slow");
  const warm = () => rested(stage, 1000, () => ingest(target, 1), 500);
  const cold = async (): Promise<number> => {
    await stage.receiver.call("hangUp");
    await sleep(500);
    return warm();
  };
  const time = await medians({ warmUp: 1, rounds: 7 }, { cold, warm });
  return [
    slowdown(
      "One event to 1,000 subscriptions that answer in 300 ms, against one answer",
      time.warm,
      SLOW_MS,
      5,
    ),
    slowdown("The same with no connection open, so with some 400 TLS handshakes", time.cold, SLOW_MS, 7),
  ];
};

export const limitedOrigin: Benchmark = async (stage) => {
  const target = await thousandAt(stage, "limited");
  const time = await stage.timeDeliveries(1000, () => ingest(target, 1));
  const work = "One event to 1,000 subscriptions on an origin that takes 100 a second, against its pace";
  const remark = `${await stage.receiver.call("refused")} POSTs refused`;
  return [slowdown(work, time, (1000 / LIMIT_PER_SECOND) * 1000, 2, remark)];
};

export const behindImport: Benchmark = async (stage) => {
  const target = await stage.wakeline();
  target.host.exec("UPDATE memberships SET team_id = 2 WHERE user_id = 100");
  await subscribeAll(target, 101, (n) => ({ user: n, url: `${stage.origin}/slow/${n}` }));
  await sleep(500);
  for (let batch = 0; batch < 4; batch++) await ingest(target, 5000);

  const arrival = async (ticketId: string, teamId: number): Promise<number> => {
    const start = nowMs();
    await ingest(target, 1, { ticketId, teamId });
    return (await until(() => stage.receiver.call<number>("firstSeen", ticketId))) - start;
  };
  const work = "behind 20,000 rows for 100 slow subscriptions, against 5 s";
  return [
    slowdown(`The same team's next event ${work}`, await arrival("new-ours", 1), 5000, 1),
    slowdown(`Another team's event ${work}`, await arrival("new-theirs", 2), 5000, 1),
  ];
};

export const throughputToWriters: Benchmark = async (stage) => {
  const [subscriptions, events] = [100, 200];
  const total = subscriptions * events;
  const get_ticket = {
    description: "A ticket",
    input: { ticketId: "string" },
    query: "SELECT id AS ticketId, team_id AS teamId FROM tickets WHERE id = :ticketId",
    scope: { team: "teamId" },
  };
  async function contender(mayWrite: boolean): Promise<() => Promise<number>> {
    const wakeline = await stage.wakeline({ mayWrite, source: { tools: { get_ticket } } });
    await subscribeAll(wakeline, subscriptions, (n) => ({ user: n, url: `${stage.origin}/${n}` }));
    await sleep(500);
    return () => rested(stage, total, () => ingest(wakeline, events), 200);
  }
  const time = await medians(
    { warmUp: 2, rounds: 7 },
    { writers: await contender(true), readers: await contender(false) },
  );
  const work = "100 subscriptions × 200 events to connections that may write, against those that may not";
  return [slowdown(work, time.writers, time.readers, 1.5)];
};
