// Generated histories on three teams. Each has one planted cause or none, among things that are no fault: other
// teams' events and floods, a neighbour's failing receiver, and subscriptions that were left behind.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { pause } from "../../../src/operator/floods.ts";
import { HOUR, MINUTE, SECOND } from "../../../src/runtime/clock.ts";
import { createHost, OPENED, openDesk } from "../../support/desk.ts";
import { until } from "../../support/wait.ts";
import { beside } from "../rig.ts";
import { ask, textOf } from "./rig.ts";

const SEED = Number(process.env.SEED ?? 17);
const RUNS = Number(process.env.RUNS ?? 3);
const FOUND = "ticket.found";
const TEAMS = ["red", "green", "blue"];
const tickets = fc.array(fc.constantFrom(...TEAMS), { maxLength: 6 });

const history = fc.record({
  /** Ada is in red, and never in blue. */
  isInGreen: fc.boolean(),
  mode: fc.constantFrom("webhook", "poll"),
  earlier: fc.subarray(["lapsed", "unsubscribed", "moved", "revoked", "idlePoll"]),
  hasOtherWatch: fc.boolean(),
  neighbourFails: fc.boolean(),
  before: tickets,
  after: tickets,
});

/** `plant` runs while she watches. `trace` is the step at which her next ticket then stops. */
const CAUSES = {
  none: { plant() {} },
  "a quiet team": { isQuiet: true, plant() {} },
  "a wrong filter": { step: "filter", trace: "matched", arguments: { id: "none" }, plant() {} },
  "a lost team": {
    step: "scope",
    trace: "allowed",
    plant: ({ desk }) => desk.host.holdings.delete("ada/team/red"),
  },
  "a failing receiver": {
    step: "attempts",
    trace: "acknowledged",
    mode: "webhook",
    plant: ({ answers }) => answers.set("/ada", 500),
  },
  "an event given up": {
    step: "attempts",
    mode: "webhook",
    async plant({ desk, answers, calm }) {
      answers.set("/ada", 410);
      await desk.emit();
      await calm();
      answers.delete("/ada");
    },
  },
  "a lapsed lease": {
    step: "lease",
    trace: "matched",
    mode: "webhook",
    ttlMs: MINUTE,
    plant: ({ desk }) => desk.clock.jump(2 * MINUTE),
  },
  "a client that stopped asking": {
    step: "asked",
    trace: "sent",
    mode: "poll",
    isAlone: true,
    plant: ({ desk }) => desk.clock.jump(HOUR),
  },
  "a pause": {
    step: "paused",
    trace: "paused",
    plant: ({ desk }) => beside(desk, (core) => pause(core, OPENED)),
    isStuck: true,
  },
  "a host that is down": {
    step: "host",
    trace: "host",
    plant: ({ desk }) => Object.assign(desk.host, { isDown: true }),
    isStuck: true,
  },
  "a departure": {
    step: "member",
    trace: "member",
    plant: ({ desk }) => desk.host.members.delete("ada"),
    isStuck: true,
  },
};

const EARLIER = {
  lapsed: (desk, ada) => desk.subscribe(ada, { path: "/lapsed", ttlMs: SECOND }),
  async unsubscribed(desk, ada) {
    await desk.subscribe(ada, { path: "/gone", name: FOUND });
    await ada.unsubscribe(FOUND, desk.receiver.delivery("/gone"));
  },
  async revoked(desk) {
    await desk.subscribe(desk.as("ada"), { path: "/revoked" });
    desk.query(
      "UPDATE connections SET revokedAt = ? WHERE id = (SELECT connectionId FROM subscriptions WHERE url LIKE '%/revoked')",
      desk.clock.now(),
    );
  },
  idlePoll: (_desk, ada) => ada.poll(FOUND),
  moved() {},
};

async function play(t, cause, { isInGreen, earlier, neighbourFails, before, after, ...drawn }) {
  const found = { ...createHost().source.events[FOUND], detect: undefined };
  const desk = await openDesk(t, { events: { [FOUND]: found } });
  const mode = cause.mode ?? drawn.mode;
  const answers = new Map([
    ["/old", 500],
    ["/ben", neighbourFails ? 500 : 200],
  ]);
  desk.receiver.respond = ({ path }) => answers.get(path) ?? 200;
  if (isInGreen) desk.host.holdings.add("ada/team/green");
  const ada = desk.as("ada");

  for (const name of earlier) await EARLIER[name](desk, ada);
  desk.clock.jump(HOUR);
  if (earlier.includes("idlePoll")) await desk.wakeline.emit(FOUND, { id: "f", team: "red" });
  const request = { arguments: cause.arguments, ttlMs: cause.ttlMs };
  // Her client came back at a new address, and the old one is dead.
  if (earlier.includes("moved") && mode === "webhook")
    await desk.subscribe(ada, { path: "/old", ...request });
  await desk.subscribe(desk.as("ben"), { path: "/ben" });
  if (drawn.hasOtherWatch && !cause.isAlone) await desk.subscribe(ada, { path: "/other", name: FOUND });
  if (mode === "webhook") await desk.subscribe(ada, { path: "/ada", ...request });
  else await ada.poll(OPENED, null, { arguments: cause.arguments });

  const emit = async (teams) => {
    for (const team of cause.isQuiet ? teams.map(() => "blue") : teams) await desk.emit(team);
  };
  // Behind a receiver that fails, first attempts rest until time passes.
  const calm = () =>
    until(async () => {
      await desk.clock.advance(500);
      const hers =
        "SELECT 1 FROM subscriptions WHERE url LIKE '%/ada' AND endedAt IS NULL AND backlog <> '[]' AND lastError IS NULL";
      return (
        desk.query(
          `${hers} UNION SELECT 1 FROM verdicts WHERE isOpen UNION SELECT 1 FROM fanOut WHERE throughSeq < (SELECT max(seq) FROM events)`,
        ).length === 0
      );
    });
  await emit([...before, "red"]);
  await calm();
  await cause.plant({ desk, answers, calm });
  await desk.clock.advance(SECOND);
  const key = await desk.emit(cause.isQuiet ? "blue" : "red");
  if (!cause.isStuck) await calm();
  await emit(after);
  if (!cause.isStuck) await calm();
  return { desk, key, mode };
}

for (const [name, cause] of Object.entries(CAUSES)) {
  test(`in generated histories with ${name}, the verdict is ${cause.step ?? "that nothing is broken"}`, (t) =>
    fc.assert(
      fc.asyncProperty(history, async (drawn) => {
        const { desk, key, mode } = await play(t, cause, drawn);
        const summary = await ask(desk);
        // With another team's events still arriving, a lost one is worth a look, and no fault.
        const isSpared = cause.step === "scope" && drawn.isInGreen && drawn.after.includes("green");
        assert.equal(summary.broken?.step, isSpared ? undefined : cause.step, textOf(summary));
        if (isSpared) assert.match(summary.verdict.text, /See scope: They held team red/);

        const trace = await ask(desk, { event: OPENED, key });
        assert.equal(trace.broken?.step, cause.isQuiet ? "allowed" : cause.trace, textOf(trace));
        if (!trace.broken && mode === "webhook") assert.match(trace.verdict.text, /It arrived/);
        await desk.wakeline.stop();
      }),
      { seed: SEED + name.length, numRuns: RUNS, endOnFailure: true },
    ));
}
