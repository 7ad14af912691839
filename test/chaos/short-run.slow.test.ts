import assert from "node:assert/strict";
import { test } from "node:test";
import { countsFor, runChaos } from "../../scripts/chaos/run.ts";

test("under a few kills and one of every other fault, no rule is broken", async () => {
  const { findings, tally } = await runChaos({ seed: "short", counts: countsFor(3) });
  assert.deepEqual(findings, []);
  for (const [what, count] of Object.entries(tally)) assert.ok(count > 0, `the run had no "${what}"`);
});
