import { gatherEvidence } from "./audit.ts";
import { Dice } from "./dice.ts";
import { FAULTS, type FaultName } from "./faults.ts";
import { OPENED, SUBJECTS } from "./host.ts";
import { attemptsOf, counted, type Evidence, judge } from "./model.ts";
import { createWorld } from "./world.ts";

export interface Plan {
  seed: string;
  /** How many times each fault strikes. */
  counts: Record<FaultName, number>;
  /** How long to wait for something that must happen. */
  patienceMs?: number;
  onFault?(name: FaultName, number: number, total: number): void;
}

/** One of every other fault for each 40 kills, and at least one. A full disk needs Linux's prlimit. */
export function countsFor(kills: number): Plan["counts"] {
  const others = Object.keys(FAULTS).map((name) => [name, Math.max(1, Math.ceil(kills / 40))]);
  return {
    ...Object.fromEntries(others),
    SIGKILL: kills,
    ...(process.platform !== "linux" && { "full disk": 0 }),
  };
}

export async function runChaos({ seed, counts, patienceMs = 60_000, onFault }: Plan) {
  const dice = new Dice(seed);
  const faults = dice.shuffled(
    Object.entries(counts).flatMap(([name, count]) => Array<FaultName>(count).fill(name as FaultName)),
  );
  const struck: Partial<Plan["counts"]> = {};
  const world = await createWorld(dice, patienceMs);
  try {
    await world.start();
    for (const [i, name] of faults.entries()) {
      if (i === Math.floor(faults.length / 2)) world.host.replace(SUBJECTS.at(-1) as string);
      onFault?.(name, i + 1, faults.length);
      struck[name] = (struck[name] ?? 0) + 1;
      await FAULTS[name](world).catch((error) => world.history.surprises.push(`${name}: ${error.message}`));
      if (world.history.surprises.length > 0) break;
    }
    await world.server.ready();
    const evidence = await gatherEvidence(world);
    return {
      findings: [...judge(evidence), ...world.answerers.findings()],
      tally: { ...struck, ...tallyOf(evidence), ...world.answerers.tally() },
    };
  } catch (error) {
    throw new Error(["The run could not finish.", ...world.history.surprises].join("\n"), { cause: error });
  } finally {
    await world.stop();
  }
}

function tallyOf({ history: { facts, followers }, retrySeconds }: Evidence) {
  const of = (mode: string) => followers.filter((follower) => follower.mode === mode);
  const deliveries = of("webhook").flatMap((follower) => [...attemptsOf(follower).values()]);
  const open = deliveries.filter((attempts) => attempts.every(({ settledAt }) => settledAt === undefined));
  const excused = (excuse: string) =>
    deliveries.flat().filter(({ webhook }) => webhook?.excuse === excuse).length;
  const issues = followers.flatMap(({ name, arrivals }) => (name === OPENED ? arrivals : []));
  const throughFilter = followers
    .flatMap(({ priority, arrivals }) => (priority ? arrivals : []))
    .filter(({ event }) => event.data.priority === undefined);
  return {
    events: facts.size,
    "webhook attempts": deliveries.flat().length,
    "acknowledged or declined": deliveries.length - open.length,
    "given up": open.filter((tried) => counted(tried).length > retrySeconds.length).length,
    "dropped between attempts, as access ended": open.filter(
      (tried) => counted(tried).length <= retrySeconds.length,
    ).length,
    "asked to wait": excused("throttled"),
    "met a closing connection": excused("stale"),
    polled: of("poll").flatMap(({ arrivals }) => arrivals).length,
    streamed: of("stream").flatMap(({ arrivals }) => arrivals).length,
    "sent on the app's word": issues.length,
    "let through a filter, without its value": throughFilter.length,
    "cursors checked": followers.flatMap(({ marks }) => marks).length,
  };
}
