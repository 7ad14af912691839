// `npm run bench [name…]`: measures the built file and prints a Markdown table. It needs Linux and openssl.
import { availableParallelism, cpus } from "node:os";
import * as asking from "./asking.ts";
import * as detecting from "./detecting.ts";
import * as hooks from "./hooks.ts";
import type { Benchmark, Finding } from "./measure.ts";
import * as operating from "./operating.ts";
import * as polling from "./polling.ts";
import * as sending from "./sending.ts";
import { Stage } from "./stage.ts";
import * as streaming from "./streaming.ts";

const MAX_MIB = 300;

const benchmarks = new Map<string, Benchmark>(
  Object.entries({ ...sending, ...polling, ...asking, ...streaming, ...detecting, ...hooks, ...operating }),
);

function report(
  { work, ratio, atLeast = 0, atMost = Number.POSITIVE_INFINITY, figures, maxMiB = MAX_MIB }: Finding,
  peakMiB: number,
): void {
  const flag = (isMet: boolean): string => {
    if (!isMet) process.exitCode = 1;
    return isMet ? "" : " **missed**";
  };
  const goal = atLeast > 0 ? `≥ ${atLeast}` : `≤ ${atMost}`;
  const shown =
    ratio.toLocaleString("en", { maximumSignificantDigits: ratio < 10 ? 2 : 3 }) +
    flag(ratio >= atLeast && ratio <= atMost);
  console.log(
    `| ${work} | ${shown} | ${goal} | ${figures} | ${peakMiB.toFixed(0)}${flag(peakMiB <= maxMiB)} |`,
  );
}

const names = process.argv.length > 2 ? process.argv.slice(2) : [...benchmarks.keys()];
console.log(`Node ${process.versions.node} on ${availableParallelism()} cores of ${cpus()[0]?.model}\n`);
console.log("| Work | Ratio | Goal | Figures | Peak MiB |\n| --- | --- | --- | --- | --- |");
for (const name of names) {
  const benchmark = benchmarks.get(name);
  if (!benchmark)
    throw new Error(`There is no benchmark "${name}". There are: ${[...benchmarks.keys()].join(", ")}`);
  const stage = new Stage();
  try {
    await stage.open();
    for (const finding of await benchmark(stage)) report(finding, stage.peakMiB());
  } finally {
    await stage.close();
  }
}
