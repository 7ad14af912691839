import assert from "node:assert/strict";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { until } from "../support/wait.ts";
import { CREATED, desk, RECORD } from "./desk.ts";

const STATE = [CREATED, "--state", "place.json"];
const FAILS_ON_BAD = `${RECORD}; ! grep -q Bad batch`;

test("a bad event holds up no other, is set aside, and can be tried again", async (t) => {
  const { openAll, runs, run, read, file, ...world } = await desk(t);
  const watch = world.watch(...STATE, "--exec", FAILS_ON_BAD);
  await watch.says("Watching");
  await openAll("One", "Bad", "Three");
  for (const seconds of [1, 2]) {
    await watch.says(`Trying again in ${seconds} s`);
    watch.skip(seconds * 1000);
  }
  await watch.says("Trying again in 4 s");
  assert.deepEqual(runs(), [["One", "Bad", "Three"], ["One"], ["Bad"], ["Three"], ["Bad"], ["Bad"]]);
  await openAll("Four");
  await watch.says("set aside in place.json.set-aside");
  await watch.kill("SIGKILL");
  assert.deepEqual(runs().slice(-2), [["Four"], ["Bad"]]);
  assert.equal(JSON.parse(read("place.json.set-aside"))[0].data.title, "Bad");

  rmSync(file("runs"));
  assert.equal((await run(...STATE, "--once", "--exec", RECORD)).code, 0);
  assert.deepEqual(runs(), []);
  assert.equal((await run(...STATE, "--once", "--retry", "--exec", RECORD)).code, 0);
  assert.deepEqual(runs(), [["Bad"]]);
  assert.ok(!existsSync(file("place.json.set-aside")));
});

test("events that fail outlast a kill, and a round that cannot handle them says so", async (t) => {
  const { openAll, runs, run, file, ...world } = await desk(t);
  const command = ["--exec", `test -e mended && { ${RECORD}; }`];
  const watch = world.watch(...STATE, ...command);
  await watch.says("Watching");
  await openAll("One", "Two");
  await watch.says("exit code 1. Trying again in 1 s");
  await watch.kill("SIGKILL");

  const failed = await run(...STATE, "--once", ...command);
  assert.equal(failed.code, 1);
  assert.match(failed.stderr, /yet to handle: 2/);
  writeFileSync(file("mended"), "");
  assert.equal((await run(...STATE, "--once", ...command)).code, 0);
  assert.deepEqual(runs().sort(), [["One"], ["Two"]]);
});

test("a state file that holds megabytes of failed events opens", async (t) => {
  const { runs, run, read, file } = await desk(t);
  await run(...STATE, "--once");
  const failed = [{ event: { name: CREATED, data: { title: "Large", text: "x".repeat(2e6) } }, tries: 1 }];
  writeFileSync(file("place.json"), JSON.stringify({ ...JSON.parse(read("place.json")), failed }));
  assert.equal((await run(...STATE, "--once", "--exec", RECORD)).code, 0);
  assert.deepEqual(runs(), [["Large"]]);
});

test("--once takes a place, hands over a backlog in one run or by --batch, and runs nothing for nothing", async (t) => {
  const { openAll, runs, run } = await desk(t);
  const round = async (state, ...flags) =>
    assert.equal((await run("--state", state, "--once", "--exec", RECORD, ...flags)).code, 0);
  await round("a.json");
  await round("b.json");
  await openAll(...Array.from({ length: 131 }, (_, i) => `Ticket ${i}`));
  await round("a.json");
  await round("a.json");
  await round("b.json", "--batch", "60");
  assert.deepEqual(
    runs().map((titles) => titles.length),
    [131, 60, 60, 11],
  );
  assert.deepEqual(runs().slice(1).flat(), runs()[0]);
});

test("a schedule that passed while the watch was off makes one round at its start", async (t) => {
  const { openAll, runs, read, file, ...world } = await desk(t);
  // Half a year from now, so that no round falls into the test.
  const args = [
    ...STATE,
    "--schedule",
    `0 8 1 ${((new Date().getMonth() + 6) % 12) + 1} *`,
    "--exec",
    RECORD,
  ];
  const first = world.watch(...args);
  await first.says("The next round is at");
  await openAll("One");
  await openAll("Two");
  await first.kill("SIGKILL");
  assert.deepEqual(runs(), []);

  writeFileSync(file("place.json"), JSON.stringify({ ...JSON.parse(read("place.json")), scheduledAt: 0 }));
  await world.watch(...args).says("The next round is at");
  assert.deepEqual(runs(), [["One", "Two"]]);
});

test("a command may clean up after the timeout and after Ctrl-C, and its exit with 0 then loses no event", async (t) => {
  const { open, read, run, ...world } = await desk(t);
  const inner = `trap "sleep 0.2; echo cleaned >> log; exit 0" TERM; echo begun >> log; while :; do sleep 0.1; done`;
  const command = `trap "exit 0" TERM; sh -c '${inner}' & wait`;
  const timed = world.watch(...STATE, "--quiet", "0", "--timeout", "20", "--exec", command);
  await timed.says("Watching");
  open(1, "One");
  await until(() => read("log") === "begun\n");
  timed.skip(20_000);
  await timed.says("ended after 20 s");
  timed.skip(1000);
  assert.match(read("log"), /^begun\ncleaned\n/);
  await until(() => read("log").startsWith("begun\ncleaned\nbegun\n"));
  timed.signal("SIGINT");
  assert.equal(await timed.exited, 130);
  assert.match(read("log"), /^(begun\ncleaned\n){2,}$/);
  assert.match((await run(...STATE, "--once")).stdout, /One/);
});
