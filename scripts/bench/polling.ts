import { setTimeout as sleep } from "node:timers/promises";
import { call, ingest, type Polled, type Target } from "./client.ts";
import { type Benchmark, medians, perSecond, slowdown, timed } from "./measure.ts";

const CLIENTS = 32;
const POLLS_EACH = 300;
// A benchmark polls far faster than a client may by default.
const UNTHROTTLED = { settings: { limits: { requestsPerSecond: 1_000_000 } } };

const poll = (target: Target, user: number, cursor: string | null): Promise<Polled> =>
  call(target, user, "events/poll", { name: "pushed", cursor });

export const emptyPoll: Benchmark = async (stage) => {
  const [wakeline, peer] = [await stage.wakeline(UNTHROTTLED), await stage.peer()];
  const keepPolling = async (target: Target, user: number): Promise<void> => {
    let cursor: string | null = null;
    for (let n = 0; n < POLLS_EACH; n++) ({ cursor } = await poll(target, user, cursor));
  };
  const run = (target: Target) => () =>
    timed(() => Promise.all(Array.from({ length: CLIENTS }, (_, user) => keepPolling(target, user))));
  const time = await medians({ warmUp: 2, rounds: 9 }, { wakeline: run(wakeline), peer: run(peer) });
  const figures = `${perSecond(CLIENTS * POLLS_EACH, time.wakeline)} against ${perSecond(CLIENTS * POLLS_EACH, time.peer)}`;
  return [{ work: "Empty polls, against the peer", ratio: time.peer / time.wakeline, atLeast: 2, figures }];
};

export const deepLog: Benchmark = async (stage) => {
  /** Fills a log, and returns a poll of one page from its middle. */
  const filled = async (size: number): Promise<() => Promise<number>> => {
    const target = await stage.wakeline(UNTHROTTLED);
    let cursor = "";
    for (let added = 0; added < size; added += 1000) {
      if (added === size / 2) ({ cursor } = await poll(target, 1, null));
      await ingest(target, 1000);
    }
    return () =>
      timed(async () => {
        if ((await poll(target, 1, cursor)).events.length !== 100) throw new Error("The page is not full");
      });
  };
  const polls = { small: await filled(10_000), large: await filled(1_000_000) };
  await sleep(2000);
  const time = await medians({ warmUp: 100, rounds: 301 }, polls);
  const work = "One page from a log of 1,000,000 events, against 10,000";
  return [slowdown(work, time.large, time.small, 1.5)];
};
