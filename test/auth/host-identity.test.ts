import assert from "node:assert/strict";
import { test } from "node:test";
import { openDesk } from "../support/desk.ts";

test("a client that the host names by a number keeps one connection", async (t) => {
  const desk = await openDesk(t, { authenticate: () => ({ subject: "ada", client: 7 }) });
  const client = desk.clientFor("the-host's-token");
  const [first, again] = [await desk.subscribe(client), await desk.subscribe(client)];
  assert.equal(again.id, first.id);
  const states = async () => (await desk.admin.connections()).map(({ state }) => state);
  assert.deepEqual(await states(), ["active"]);
  desk.wakeline.disconnect("ada", { client: "7" });
  assert.deepEqual(await states(), ["ended"]);
});
