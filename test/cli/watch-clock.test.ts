// The parts of `watch` that wait, on a clock that the test moves. The server and the commands are real.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Cron } from "croner";
import { keyCredential } from "../../src/cli/watch/credential.ts";
import { running } from "../../src/cli/watch/handlers.ts";
import { Inbox } from "../../src/cli/watch/inbox.ts";
import { wholeLine } from "../../src/cli/watch/lines.ts";
import { Retries } from "../../src/cli/watch/retries.ts";
import { followSchedule } from "../../src/cli/watch/rounds.ts";
import { EventServer } from "../../src/cli/watch/server.ts";
import { State } from "../../src/cli/watch/state.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { createTestClock } from "../support/clock.ts";
import { tempFolder } from "../support/folder.ts";
import { until } from "../support/wait.ts";
import { CREATED, desk } from "./desk.ts";

function startInbox(
  t,
  {
    quietMs = 0,
    fails = (_title) => false,
    clock = createTestClock(),
    state = new State(join(tempFolder(), "place.json")),
    isOnce = false,
  },
) {
  t.mock.method(process.stderr, "write", () => true);
  const runs = [];
  async function handle(events) {
    runs.push(events.map(({ data }) => data.title));
    if (runs.at(-1).some(fails)) throw new Error("It failed");
  }
  const retries = new Retries(state, clock);
  const inbox = new Inbox({ state, retries, handler: { handle }, clock, batch: 100, quietMs, isOnce });
  return {
    ended: inbox.run(),
    state,
    retries,
    inbox,
    runs,
    add(...titles) {
      for (const title of titles) inbox.addEvent(CREATED, title, { name: CREATED, data: { title } });
      return clock.advance(0);
    },
    async pass(ms, step = SECOND) {
      for (let left = ms; left > 0; left -= step) await clock.advance(step);
    },
    aside: () => state.readAside().map(({ data }) => data.title),
  };
}

test("a run waits for a lull, but no longer than ten of them", async (t) => {
  const { add, pass, runs } = startInbox(t, { quietMs: 5 * SECOND });
  for (let i = 0; i < 15; i++) await add(`${i}`).then(() => pass(4 * SECOND));
  assert.deepEqual(
    runs.map((run) => run.length),
    [13],
  );
  await pass(SECOND);
  assert.deepEqual(
    runs.map((run) => run.length),
    [13, 2],
  );
});

test("through a day in which everything fails, runs are rare and nothing is set aside", async (t) => {
  let isDown = false;
  const { add, pass, runs, aside, state } = startInbox(t, { fails: () => isDown });
  await add("Before");
  isDown = true;
  await add("A", "B", "C");
  await pass(DAY, MINUTE);
  assert.ok(runs.length < 310, `${runs.length} runs`);
  isDown = false;
  runs.length = 0;
  await pass(5 * MINUTE, MINUTE);
  assert.deepEqual([runs.flat().sort(), aside(), state.failed], [["A", "B", "C"], [], []]);
});

test("a good event waits out no pause for bad ones, and only then are they set aside", async (t) => {
  const { add, pass, runs, aside } = startInbox(t, { fails: (title) => title.startsWith("Bad") });
  await add("Bad 1");
  await pass(HOUR, MINUTE);
  assert.deepEqual(aside(), []);
  await add("One", "Bad 2", "Two");
  assert.deepEqual(
    runs.filter(([title]) => !title.startsWith("Bad")),
    [["One", "Bad 2", "Two"], ["One"], ["Two"]],
  );
  for (const title of ["Three", "Four", "Five", "Six"]) await pass(MINUTE).then(() => add(title));
  assert.deepEqual(aside(), ["Bad 2", "Bad 1"]);
});

test("an event that failed just before a success outlasts an outage, and so does one that is taken back", async (t) => {
  let fails = (title) => title === "A" || runs.length > 3;
  const { add, pass, runs, aside, state, retries } = startInbox(t, { fails: (title) => fails(title) });
  await add("A", "B");
  assert.deepEqual(runs, [["A", "B"], ["A"], ["B"], ["A"]]);
  state.writeAside([{ name: CREATED, data: { title: "Earlier" } }]);
  retries.takeBack();
  await pass(HOUR, MINUTE);
  assert.deepEqual(aside(), []);
  fails = () => false;
  runs.length = 0;
  await add("C");
  assert.deepEqual([runs.flat().sort(), aside(), state.failed], [["A", "C", "Earlier"], [], []]);
});

test("an event that failed all through an outage gets its turn beside a newer one that is bad", async (t) => {
  let isDown = true;
  const { add, pass, state } = startInbox(t, { fails: (title) => isDown || title === "Bad" });
  await add("Good");
  await pass(2 * HOUR, MINUTE);
  await add("Bad");
  isDown = false;
  await pass(10 * MINUTE, MINUTE);
  assert.deepEqual(
    state.failed.map(({ event }) => event.data),
    [{ title: "Bad" }],
  );
});

test("over the mornings, --once sets aside any number of bad events", async (t) => {
  for (const count of [1, 2, 3, 6]) {
    const state = new State(join(tempFolder(), "place.json"));
    const bad = Array.from({ length: count }, (_, i) => `Bad ${i}`);
    for (let morning = 0; morning < 3 * count; morning++) {
      const { add, pass, inbox, ended } = startInbox(t, {
        state,
        isOnce: true,
        fails: (title) => title !== "Good",
      });
      await add("Good", ...(morning === 0 ? bad : []));
      inbox.close();
      await pass(MINUTE);
      await ended;
    }
    assert.deepEqual([state.failed, state.readAside().length], [[], count]);
  }
});

test("a command that ignores TERM is killed after its grace, with all that it started", async () => {
  const [clock, pidFile] = [createTestClock(), join(tempFolder(), "pid")];
  const command = `trap "" TERM; sleep 600 & echo $! > "${pidFile}"; wait`;
  const handler = running({
    command,
    toLine: wholeLine,
    timeoutSeconds: 60,
    environment: async () => ({}),
    clock,
  });
  const ended = assert.rejects(handler.handle([]), /ended after 60 s/);
  const pid = await until(() => existsSync(pidFile) && readFileSync(pidFile, "utf8").trim());
  clock.advance(MINUTE);
  await clock.advance(5 * SECOND);
  await ended;
  await until(() => !existsSync(`/proc/${pid}`) || /\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8")));
});

test("a schedule keeps local time through a change to summer time, a sleep and a clock that is set back", async (t) => {
  const { server, key, openAll } = await desk(t);
  const clock = createTestClock(Date.parse("2027-03-27T09:00+01:00"));
  const { inbox, state, runs } = startInbox(t, { clock });
  const selected = [{ name: CREATED, arguments: {}, ignored: [] }];
  const watching = {
    server: new EventServer(server.endpoint, keyCredential(key), { isKnown: true, maxFailures: 0 }),
    inbox,
    state,
    isNamed: true,
    select: async () => selected,
  };
  followSchedule(watching, selected, new Cron("0 8 * * *", { timezone: "Europe/Berlin" }), clock);
  /** Only the time of day moves, as in a sleep. Resolves once the schedule is waiting again. */
  async function wakeAt(time) {
    await until(() => clock.pendingTimers > 0);
    clock.jump(Date.parse(time) - 10 * SECOND - clock.now());
    await clock.advance(10 * SECOND);
    await until(() => clock.pendingTimers > 0);
    return runs.splice(0);
  }
  await until(() => state.cursors.size > 0);

  await openAll("One");
  assert.deepEqual(await wakeAt("2027-03-28T07:59+02:00"), []);
  assert.deepEqual(await wakeAt("2027-03-28T08:00+02:00"), [["One"]]);
  await openAll("Two");
  assert.deepEqual(await wakeAt("2027-04-02T13:00+02:00"), [["Two"]]);
  assert.deepEqual(await wakeAt("2030-01-01T13:00+01:00"), []);
  await openAll("Three");
  assert.deepEqual(await wakeAt("2027-04-02T14:00+02:00"), []);
  assert.deepEqual(await wakeAt("2027-04-03T08:00+02:00"), [["Three"]]);
});
