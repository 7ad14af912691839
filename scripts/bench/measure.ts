import { nowMs } from "./child.ts";
import type { Stage } from "./stage.ts";

/** How long the receiver takes under /slow, and how much it takes under /limited. */
export const SLOW_MS = 300;
export const LIMIT_PER_SECOND = 100;

/** One line of the report: a ratio, what it has to be, and the figures behind it. */
export interface Finding {
  work: string;
  ratio: number;
  atLeast?: number;
  atMost?: number;
  figures: string;
  /** A goal for memory that is stricter than the general one. */
  maxMiB?: number;
}

export type Benchmark = (stage: Stage) => Promise<Finding[]>;

/** The finding that one time is at most so many times another. */
export function slowdown(work: string, time: number, base: number, atMost: number, remark?: string): Finding {
  const figures = `${ms(time)} against ${ms(base)}${remark ? `; ${remark}` : ""}`;
  return { work, ratio: time / base, atMost, figures };
}

export function quantile(samples: number[], share: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil(share * samples.length) - 1] ?? Number.NaN;
}

/** Each contender's median. They take turns, so that drift hits all alike, and the first rounds only warm up. */
export async function medians<Name extends string>(
  { warmUp, rounds }: { warmUp: number; rounds: number },
  contenders: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number>> {
  const names = Object.keys(contenders) as Name[];
  const samples = names.map((): number[] => []);
  for (let round = -warmUp; round < rounds; round++) {
    for (const [i, name] of names.entries()) {
      const sample = await contenders[name]();
      if (round >= 0) samples[i]?.push(sample);
    }
  }
  return Object.fromEntries(names.map((name, i) => [name, quantile(samples[i] ?? [], 0.5)])) as Record<
    Name,
    number
  >;
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = nowMs();
  await work();
  return nowMs() - start;
}

export const ms = (value: number): string =>
  `${value.toLocaleString("en", { maximumSignificantDigits: 3 })} ms`;
export const perSecond = (count: number, millis: number): string =>
  `${((count / millis) * 1000).toLocaleString("en", { maximumSignificantDigits: 3 })}/s`;
