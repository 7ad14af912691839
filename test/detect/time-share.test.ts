import assert from "node:assert/strict";
import { test } from "node:test";
import { TimeShare } from "../../src/runtime/time-share.ts";
import { createTestClock } from "../support/clock.ts";

const HOUR = 3_600_000;

/** Runs jobs that always want to work for an hour, and returns each one's time and longest wait. */
function simulate(costs) {
  let now = 0;
  const clock = { ...createTestClock(), elapsed: () => now };
  const share = new TimeShare(clock, 1 / 8);
  const jobs = costs.map((cost) => ({ cost, account: share.join(), worked: 0, longestWait: 0 }));
  for (; now < HOUR; now += 20) {
    for (const job of jobs) {
      job.longestWait = Math.max(job.longestWait, job.account.waitMs(false));
      if (job.account.waitMs(false) > 0) continue;
      job.account.charge(job.cost);
      job.worked += job.cost;
    }
  }
  return jobs;
}

test("one job has the whole share, and ten have no more between them", () => {
  for (const costs of [[300], Array(10).fill(300)]) {
    const part = simulate(costs).reduce((sum, { worked }) => sum + worked, 0) / HOUR;
    assert.ok(part > 0.12 && part < 0.13, String(part));
  }
});

test("a costly job never makes a cheap one wait for it, and is not starved by it", () => {
  const [cheap, costly] = simulate([2, 5000]);
  assert.ok(cheap.longestWait <= 2 * 16, `${cheap.longestWait} ms`);
  assert.ok(costly.worked > HOUR / 17);
});
