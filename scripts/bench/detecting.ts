import { setTimeout as sleep } from "node:timers/promises";
import { call, subscribeAll } from "./client.ts";
import { type Benchmark, medians, ms, quantile, slowdown, timed } from "./measure.ts";
import { memoryMiB } from "./stage.ts";

const SWEEP_MS = 30_000;

export const commitToWebhook: Benchmark = async (stage) => {
  const wakeline = await stage.wakeline({ detect: "append", tickets: 100_000 });
  await subscribeAll(wakeline, 1, () => ({ user: 1, url: stage.origin, name: "detected" }));
  await sleep(500);
  const insert = wakeline.host.prepare("INSERT INTO tickets (team_id, title) VALUES (1, 'New')");
  const samples: number[] = [];
  for (let n = 0; n < 300; n++) {
    samples.push(await stage.timeDeliveries(1, () => insert.run()));
    // Uneven pauses, so that commits fall at every point between two looks at the host.
    await sleep((n * 37) % 100);
  }
  const p99 = quantile(samples, 0.99);
  const figures = `p99 ${ms(p99)}, median ${ms(quantile(samples, 0.5))}`;
  return [
    {
      work: "SQLite commit to webhook, p99 against the 30-second sweep",
      ratio: p99 / SWEEP_MS,
      atMost: 0.01,
      figures,
    },
  ];
};

export const diffSweep: Benchmark = async (stage) => {
  const polls: number[] = [];

  /** Returns a sweep: from closing the table's last ticket to its webhook, with polls going on meanwhile. */
  const sweepOf = async (tickets: number): Promise<() => Promise<number>> => {
    const wakeline = await stage.wakeline({ detect: "diff", tickets, settings: { sweepSeconds: 86_400 } });
    await subscribeAll(wakeline, 1, () => ({ user: 1, url: stage.origin, name: "detected" }));
    const close = wakeline.host.prepare("UPDATE tickets SET status = 'closed' WHERE id = ?");
    let next = tickets;
    let lastMs = 0;
    return async () => {
      // Sweeps rest in proportion to their length, and the rest is no part of the next one.
      await sleep(6 * lastMs);
      let sweeping = true;
      const polling = (async () => {
        for (; sweeping; await sleep(20))
          polls.push(await timed(() => call(wakeline, 2, "events/poll", { name: "pushed" })));
      })();
      lastMs = await stage.timeDeliveries(1, () => close.run(next--));
      sweeping = false;
      await polling;
      return lastMs;
    };
  };
  const { small } = await medians({ warmUp: 1, rounds: 3 }, { small: await sweepOf(100_000) });
  const { large } = await medians({ warmUp: 0, rounds: 3 }, { large: await sweepOf(1_000_000) });
  const remark = `polls meanwhile p99 ${ms(quantile(polls, 0.99))}`;
  return [slowdown("Diff sweep of 1,000,000 rows, against 100,000", large, small, 12, remark)];
};

export const idleMemory: Benchmark = async (stage) => {
  const script =
    'require("http").createServer((_, r) => r.end()).listen(0, "127.0.0.1", () => console.error("ready"))';
  const bare = await stage.node(["--eval", script], "ready");
  const wakeline = await stage.wakeline({ detect: "append", tickets: 1000 });
  await call(wakeline, 1, "events/poll", { name: "detected" });
  await sleep(35_000);
  const [ours, theirs] = [memoryMiB(wakeline.process, "VmRSS"), memoryMiB(bare.process, "VmRSS")];
  const figures = `${ours.toFixed(0)} MiB against ${theirs.toFixed(0)} MiB`;
  return [{ work: "Idle memory, against a bare Node HTTP server", ratio: ours / theirs, atMost: 3, figures }];
};
