import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { test } from "node:test";
import { DAY, MINUTE } from "../../src/runtime/clock.ts";
import { idsOf, OPENED, openDesk } from "../support/desk.ts";
import { tempFolder } from "../support/folder.ts";

const brief = ({ events, hasMore, truncated }) => [idsOf(events), hasMore, truncated];

test("a null cursor starts from now, and pages follow without gap or repeat", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  await desk.emit();
  const start = await ada.poll(OPENED);
  assert.deepEqual([...brief(start), start.nextPollMs], [[], false, false, 30_000]);
  for (const team of ["red", "blue", "red", "red", "red", "blue"]) await desk.emit(team);
  const first = await ada.poll(OPENED, start.cursor, { maxEvents: 2 });
  const second = await ada.poll(OPENED, first.cursor, { maxEvents: 2 });
  assert.deepEqual(
    [brief(first), brief(second)],
    [
      [["2", "4"], true, false],
      [["5", "6"], false, false],
    ],
  );
  assert.deepEqual(
    idsOf((await ada.poll(OPENED, start.cursor, { arguments: { id: [4, "6", "7"] } })).events),
    ["4", "6"],
  );
});

test("a long run of others' events is passed over in bounded steps", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await ada.poll(OPENED);
  await Promise.all(Array.from({ length: 6000 }, () => desk.emit("blue")));
  const mine = await desk.emit();
  const first = await ada.poll(OPENED, cursor);
  assert.deepEqual(
    [brief(first), brief(await ada.poll(OPENED, first.cursor))],
    [
      [[], true, false],
      [[mine], false, false],
    ],
  );
});

test("a cursor stays good through quiet weeks and restarts if it is polled", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  await desk.emit();
  let page = await ada.poll(OPENED);
  for (let week = 0; week < 3; week++) {
    await desk.clock.advance(6 * DAY);
    await desk.restart();
    page = await ada.poll(OPENED, page.cursor);
    assert.equal(page.truncated, false);
  }
  assert.deepEqual(await desk.admin.events(), []);
  await desk.emit();
  assert.deepEqual(brief(await ada.poll(OPENED, page.cursor)), [["2"], false, false]);
});

test("a cursor older than maxAgeMs or the retention is truncated, and gets what is left", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await ada.poll(OPENED);
  await desk.emit();
  await desk.clock.advance(5 * DAY);
  await desk.emit();
  assert.deepEqual(brief(await ada.poll(OPENED, cursor)), [["1", "2"], false, false]);
  assert.deepEqual(brief(await ada.poll(OPENED, cursor, { maxAgeMs: MINUTE })), [["2"], false, true]);
  await desk.clock.advance(3 * DAY);
  const late = await ada.poll(OPENED, cursor);
  assert.deepEqual(brief(late), [["2"], false, true]);
  assert.deepEqual(brief(await ada.poll(OPENED, late.cursor)), [[], false, false]);
  assert.equal((await desk.subscribe(ada, { cursor })).truncated, true);
  assert.deepEqual(idsOf(await desk.receiver.waitForEvents(1)), ["2"]);
});

test("a cursor from another log, or from a history that a restore replaced, skips nothing in silence", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  await ada.poll(OPENED);
  await desk.emit();
  const beforeBackup = await ada.poll(OPENED);
  const backup = tempFolder();
  desk.query("VACUUM INTO ?", `${backup}/wakeline.db`);
  await desk.emit();
  const sameRun = await ada.poll(OPENED);
  await desk.restart();
  const laterRun = await ada.poll(OPENED);

  await desk.restart(() => cpSync(backup, desk.options.dataDir, { recursive: true }));
  await desk.emit();
  await desk.emit();
  assert.deepEqual(brief(await ada.poll(OPENED, beforeBackup.cursor)), [["3", "4"], false, false]);
  assert.deepEqual(brief(await ada.poll(OPENED, sameRun.cursor)), [["3", "4"], false, true]);
  assert.deepEqual(brief(await ada.poll(OPENED, laterRun.cursor)), [["1", "3", "4"], false, true]);

  const foreign = await (await openDesk(t)).as("ada").poll(OPENED);
  assert.deepEqual(brief(await ada.poll(OPENED, foreign.cursor)), [["1", "3", "4"], false, true]);
});

test("an event stamped by a wrong clock does not take the log before it along", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await ada.poll(OPENED);
  await desk.emit();
  desk.clock.jump(-8 * DAY);
  await desk.emit();
  desk.clock.jump(8 * DAY);
  await desk.clock.advance(10 * MINUTE);
  assert.deepEqual(brief(await ada.poll(OPENED, cursor)), [["1", "2"], false, false]);
});
