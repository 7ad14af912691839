import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { HOUR, systemClock } from "../../src/runtime/clock.ts";
import { until } from "../support/wait.ts";

test("a repeating task never overlaps itself", async (t) => {
  const marks = [];
  t.after(
    systemClock.every(1, async () => {
      marks.push("start");
      await sleep(1300);
      marks.push("end");
    }),
  );
  await until(() => marks.length >= 3);
  assert.deepEqual(marks.slice(0, 3), ["start", "end", "start"]);
});

test("a repeating task goes on after the wall clock is set back an hour", async (t) => {
  let runs = 0;
  t.after(systemClock.every(1, () => void runs++));
  await until(() => runs > 0);
  t.mock.timers.enable({ apis: ["Date"], now: Date.now() - HOUR });
  const before = runs;
  await until(() => {
    t.mock.timers.tick(20);
    return runs > before + 1;
  });
});
