import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import pLimit from "p-limit";
import { until } from "../../test/support/wait.ts";
import { ingest, send } from "./client.ts";
import { type Benchmark, medians, slowdown } from "./measure.ts";
import { cpuMs, type Stage } from "./stage.ts";

const EVENTS = 100;
/** Several bursts make one sample, since processor time is counted coarsely. */
const BURSTS = 3;

/** Opens a stream for each of `count` subjects, and returns what measures the server's time for a burst. */
async function streaming(stage: Stage, count: number): Promise<() => Promise<number>> {
  const target = await stage.wakeline();
  let received = 0;
  const open = async (user: number): Promise<void> => {
    const { body } = await send(target, user, "events/stream", { name: "pushed" });
    const parser = createParser({ onEvent: ({ data }) => data.includes('"eventId"') && received++ });
    // The stage ends by killing the server.
    body.on("data", (chunk) => parser.feed(String(chunk))).on("error", () => {});
  };
  const inTurn = pLimit(16);
  await Promise.all(Array.from({ length: count }, (_, user) => inTurn(open, user)));

  return async () => {
    const before = cpuMs(target.process);
    for (let burst = 0; burst < BURSTS; burst++) {
      const total = received + count * EVENTS;
      await ingest(target, EVENTS);
      await until(() => received >= total);
      await sleep(300);
    }
    return (cpuMs(target.process) - before) / BURSTS;
  };
}

export const streams: Benchmark = async (stage) => {
  const servers = { few: await streaming(stage, 100), many: await streaming(stage, 1000) };
  const time = await medians({ warmUp: 1, rounds: 5 }, servers);
  const work = "Processor time for 100 events to 1,000 streams, against 100 streams";
  return [{ ...slowdown(work, time.many, time.few, 10), maxMiB: 250 }];
};
