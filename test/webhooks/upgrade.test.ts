import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { FIRST_RETRY_MS, idsOf, openDesk } from "../support/desk.ts";
import { tempFolder } from "../support/folder.ts";
import { isSignedBy } from "../support/receiver.ts";
import { until } from "../support/wait.ts";

// Release 0.1.0 wrote this store, on the desk's host, and was stopped with these five events in its log. At
// "/retries", 1 was delivered, 2 had failed once and 3 was on the wire. 4 is another team's, and 5 had not been
// queued. "/replay" had just subscribed with a cursor from before them all.
const FIXTURE = "test/webhooks/fixtures/version-6";

test("a released store's retries, queued events and replays all go out, under the ids that they had", async (t) => {
  const { stoppedAt, origin, secret, webhookIds } = JSON.parse(readFileSync(`${FIXTURE}.json`, "utf8"));
  const desk = await openDesk(t);
  await desk.restart(() => {
    desk.options.dataDir = tempFolder();
    writeFileSync(join(desk.options.dataDir, "wakeline.db"), gunzipSync(readFileSync(`${FIXTURE}.db.gz`)));
    assert.deepEqual(desk.query("PRAGMA user_version"), [{ user_version: 6 }]);
    desk.query("UPDATE subscriptions SET url = replace(url, ?, ?)", origin, desk.receiver.origin);
    desk.clock.jump(stoppedAt - desk.clock.now());
  });
  await desk.receiver.waitForEvents(6);
  await desk.clock.advance(FIRST_RETRY_MS);
  await until(() => desk.query("SELECT 1 FROM outbox").length === 0);

  assert.deepEqual(idsOf(desk.receiver.events("/retries")).sort(), ["2", "3", "5"]);
  assert.deepEqual(idsOf(desk.receiver.events("/replay")).sort(), ["1", "2", "3", "5"]);
  for (const id of ["2", "3"]) {
    const post = desk.receiver.posts.find(({ path, body }) => path === "/retries" && body.data.id === id);
    assert.equal(post.headers["webhook-id"], webhookIds[id]);
  }
  const retries = (await desk.admin.deliveries()).filter(({ details }) => details?.includes("attempt"));
  assert.deepEqual(retries, [{ item: "2", outcome: "delivered", details: "HTTP 200, attempt 2" }]);

  // A signature is checked against the real time.
  desk.clock.jump(Date.now() - desk.clock.now());
  await desk.restart(() => desk.query("UPDATE subscriptions SET expiresAt = ?", Date.now() + 60_000));
  await desk.emit();
  await desk.receiver.waitForEvents(9);
  assert.ok(isSignedBy(secret, desk.receiver.posts.at(-1)));
});
