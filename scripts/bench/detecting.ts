import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Dialect } from "../../test/support/databases.ts";
import { nowMs } from "./child.ts";
import { call, type Polled, subscribeAll } from "./client.ts";
import {
  APPEND,
  afterBaseline,
  coresOver,
  DIFF,
  type Host,
  isInBaseline,
  NAMES,
  rowsIn,
  scaled,
  whileWriting,
  withHost,
} from "./hosts.ts";
import { type Benchmark, type Finding, medians, ms, quantile, slowdown } from "./measure.ts";
import type { Stage } from "./stage.ts";

const SWEEP_MS = 30_000;
const DATABASES: Dialect[] = ["sqlite", "postgres", "mysql"];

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

export const serverCommitToWebhook: Benchmark = (stage) =>
  onEach(["postgres", "mysql"], (type) =>
    withHost(type, scaled(10_000), async (host) => {
      const wakeline = await host.watch(stage, APPEND);
      const samples: number[] = [];
      for (let n = 0; n < 9; n++) {
        // Long enough for Wakeline to be asking at its slowest, and uneven, to fall at every point in between.
        await sleep(2400 + 23 * n);
        samples.push(await stage.timeDeliveries(1, host.insert));
      }
      // The sweep after a commit also asks about everyone who has a key. While the host is quiet, one in ten does.
      await sleep(SWEEP_MS);
      const { ours, theirs } = await coresOver(10 * SWEEP_MS, wakeline, host);
      const median = quantile(samples, 0.5);
      return [
        {
          work: `${NAMES[type]} commit to webhook after a quiet time, median against the 30-second sweep`,
          ratio: median / SWEEP_MS,
          atMost: 0.01,
          figures: `median ${ms(median)}, slowest ${ms(Math.max(...samples))}`,
        },
        cores(`Idle beside ${NAMES[type]}, the busier of the two`, Math.max(ours, theirs), 0.01, {
          ours,
          theirs,
        }),
      ];
    }),
  );

export const changedRow: Benchmark = (stage) =>
  onEach(DATABASES, (type) =>
    withHost(type, scaled(1e6), async (host) => {
      const wakeline = await host.watch(stage, DIFF);
      let [next, lastMs] = [scaled(1e6), 0];
      // A commit brings up to three comparisons, each followed by its rest, which is no part of the next change.
      const rest = () => sleep(2500 + 30 * lastMs);
      const change = async (): Promise<number> => {
        await rest();
        lastMs = await stage.timeDeliveries(1, () => host.close(next--));
        return lastMs;
      };
      const { scan } = await medians({ warmUp: 1, rounds: 5 }, { scan: host.scan });
      const { found } = await medians({ warmUp: 0, rounds: 5 }, { found: change });
      await rest();
      const idle = await coresOver(SWEEP_MS, wakeline, host);
      const work = `The last of ${rowsIn(1e6)} changes on ${NAMES[type]}: commit to webhook, against the database's scan`;
      return [
        slowdown(work, found, scan, type === "mysql" ? 8 : 3),
        cores(
          `Idle beside ${rowsIn(1e6)} on ${NAMES[type]}`,
          idle.ours + idle.theirs,
          type === "sqlite" ? 0.05 : 0.1,
          idle,
        ),
      ];
    }),
  );

export const busyTable: Benchmark = async (stage) => {
  const query = DIFF.query.replace(" FROM", ", touched FROM");
  const findings: Finding[] = [];
  for (const [cursor, goalMs] of [
    [undefined, 5000],
    ["touched", 1000],
  ] as const) {
    await withHost("postgres", scaled(300_000), async (host) => {
      if (cursor) await host.addUpdateTime();
      const wakeline = await host.watch(stage, cursor ? { ...DIFF, query, cursor } : DIFF, APPEND);
      await afterBaseline(wakeline);
      const samples: number[] = [];
      const used = await whileWriting(host.retitle, 200, async () => {
        // The first seconds spend the time that was saved up.
        await sleep(20_000);
        const used = await coresOver(SWEEP_MS, wakeline, host);
        for (let n = 1; n <= 15; n++) {
          // Uneven pauses and scattered ids, to fall at every point of a comparison and its rest.
          await sleep((n * 1237) % 5000);
          samples.push(
            await stage.timeDeliveries(1, () => host.close(1 + ((n * 104_729) % scaled(300_000)))),
          );
        }
        return used;
      });
      const work = `A change among ${rowsIn(300_000)} on PostgreSQL, five updates a second, ${cursor ? "with" : "without"} a cursor`;
      const median = quantile(samples, 0.5);
      findings.push(
        {
          work: `${work}: median against ${ms(goalMs)}`,
          ratio: median / goalMs,
          atMost: 1,
          figures: `median ${ms(median)}, slowest ${ms(Math.max(...samples))}`,
        },
        cores("The same, Wakeline and the database together", used.ours + used.theirs, 0.167, used),
      );
    });
  }
  return findings;
};

export const reusedId: Benchmark = (stage) =>
  withHost("sqlite", scaled(50_000), async (host) => {
    await host.exec("CREATE TABLE visits (at INTEGER)");
    const wakeline = await host.watch(stage, APPEND);
    await afterBaseline(wakeline);
    const { cursor } = await call<Polled>(wakeline, 1, "events/poll", { name: "type0" });
    const [id, rounds] = [scaled(50_000), 12];
    await whileWriting(
      () => host.exec("INSERT INTO visits VALUES (1)"),
      20,
      async () => {
        await sleep(20_000);
        for (let n = 0; n < rounds; n++) {
          await host.exec(`DELETE FROM tickets WHERE id = ${id}`);
          await sleep(500);
          await host.exec(
            `INSERT INTO tickets VALUES (${id}, 1, 'Holder ${n}', 'open', '2024-05-02 10:00:00')`,
          );
          await sleep(2000);
        }
      },
    );
    const lost =
      rounds - (await call<Polled>(wakeline, 1, "events/poll", { name: "type0", cursor })).events.length;
    const work = `The last id of ${rowsIn(50_000)} is used again after half a second, on a busy SQLite host: the part that is lost`;
    return [{ work, ratio: lost / rounds, atMost: 0, figures: `${lost} of ${rounds}` }];
  });

export const newRow: Benchmark = (stage) =>
  onEach(DATABASES, async (type) => {
    const among = (rows: number): Promise<number> =>
      withHost(type, scaled(rows), async (host) => {
        await afterBaseline(await host.watch(stage, APPEND));
        return whileWriting(host.retitle, 20, () => medianArrival(stage, host, 50));
      });
    const work = `A new row among ${rowsIn(1e6)} on ${NAMES[type]} under steady writes, against ${rowsIn(1e4)}`;
    return [slowdown(work, await among(1e6), await among(1e4), 2)];
  });

export const tenTypes: Benchmark = (stage) =>
  withHost("sqlite", scaled(100_000), async (host) => {
    const wakeline = await host.watch(stage, ...Array(5).fill([APPEND, DIFF]).flat());
    await afterBaseline(wakeline);
    const write = () => host.insert().then(host.retitle);
    // The first seconds spend the time that was saved up.
    const used = await whileWriting(write, 50, () =>
      sleep(10_000).then(() => coresOver(SWEEP_MS, wakeline, host)),
    );
    return [cores(`Ten event types on ${rowsIn(100_000)} of a busy SQLite host`, used.ours, 0.167, used)];
  });

export const tenMillionRows: Benchmark = (stage) =>
  withHost("sqlite", scaled(1e7), async (host) => {
    const began = nowMs();
    const wakeline = await host.watch(stage, APPEND);
    const during = await medianArrival(stage, host, 20);
    const wasInBaseline = isInBaseline(wakeline);
    await afterBaseline(wakeline);
    const seconds = (nowMs() - began) / 1000;
    // These writes make no event, so that sending is no part of the figure.
    const used = await whileWriting(host.retitle, 200, () => coresOver(4 * SWEEP_MS, wakeline, host));
    const bytes = statSync(join(wakeline.dataDir, "wakeline.db")).size / scaled(1e7);
    const baseline = `the baseline took ${seconds.toFixed(0)} s, and keeps ${bytes.toFixed(0)} bytes a row`;
    return [
      {
        work: `A new row during the baseline of ${rowsIn(1e7)}, against the 30-second sweep`,
        ratio: wasInBaseline ? during / SWEEP_MS : Number.NaN,
        atMost: 0.01,
        figures: `median ${ms(during)}; ${baseline}`,
      },
      cores(`Comparing ${rowsIn(1e7)} in the background, under steady writes`, used.ours, 0.167, used),
    ];
  });

async function onEach(types: Dialect[], measure: (type: Dialect) => Promise<Finding[]>): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const type of types) findings.push(...(await measure(type)));
  return findings;
}

async function medianArrival(stage: Stage, host: Host, count: number): Promise<number> {
  const samples: number[] = [];
  for (let n = 0; n < count; n++) {
    await sleep(20 + ((n * 37) % 100));
    samples.push(await stage.timeDeliveries(1, host.insert));
  }
  return quantile(samples, 0.5);
}

function cores(
  work: string,
  ratio: number,
  atMost: number,
  { ours, theirs }: { ours: number; theirs: number },
): Finding {
  const percent = (part: number): string => `${(100 * part).toFixed(1)}%`;
  const figures = `Wakeline ${percent(ours)}${theirs > 0 ? `, the database ${percent(theirs)}` : ""}`;
  return { work: `${work}, against one core`, ratio, atMost, figures };
}
