import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Accounts } from "../../src/auth/accounts/accounts.ts";
import { TokenCipher } from "../../src/auth/accounts/token-cipher.ts";
import { backUp, restore } from "../../src/operator/backup.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { callTool, openApiDesk, TOKENS } from "../support/app-api.ts";
import { tempFolder } from "../support/folder.ts";
import { registerClient } from "../support/oauth.ts";
import { startApiSite } from "../support/site.ts";

function backupOf(dataDir) {
  const file = join(tempFolder(), "copy.db");
  backUp(dataDir, file);
  return file;
}

/** Ada, signed in with her token. `restoreNow` goes back to the last `backUpNow`. */
async function signedIn(t) {
  const site = await startApiSite(t);
  const [client, visitor] = [await registerClient(site), site.visitor()];
  const list = () => visitor.open(`${site.url}/connections`);
  await (await list()).submit("/sign-in/token", { token: TOKENS[1] });
  let file = "";
  async function restoreNow() {
    await site.wakeline().stop();
    site.store.close();
    restore(site.dataDir, file);
    site.store = openStore(site.dataDir);
    await site.restart();
  }
  return { site, client, visitor, list, backUpNow: () => (file = backupOf(site.dataDir)), restoreNow };
}

test("a restore gives back no tool that was taken away since the backup", async (t) => {
  const { site, client, visitor, backUpNow, restoreNow } = await signedIn(t);
  const choice = { tool: ["get_ticket", "get_me"], act: "add_note" };
  const agent = site.mcp((await client.connect(visitor, { choice })).access_token);
  backUpNow();
  await client.connect(visitor, { choice: { tool: ["get_ticket", "get_note"] } });
  await restoreNow();
  assert.deepEqual(await agent.toolNames(), ["get_ticket", "wait_for_events"]);
});

test("an install that was signed out stays out after a restore, and the other stays in", async (t) => {
  const { client, visitor, backUpNow, restoreNow } = await signedIn(t);
  const [laptop, phone] = [await client.connect(visitor), await client.connect(visitor)];
  backUpNow();
  await client.revoke(laptop.refresh_token);
  await restoreNow();
  assert.equal((await client.refresh(laptop.refresh_token)).status, 400);
  assert.equal((await client.refresh(phone.refresh_token)).status, 200);
});

test("a watch that its person stopped stays stopped after a restore", async (t) => {
  const { site, client, visitor, list, backUpNow, restoreNow } = await signedIn(t);
  const agent = site.mcp((await client.connect(visitor)).access_token);
  const subscribe = () => agent.subscribe("created", site.receiver.delivery());
  await subscribe();
  backUpNow();
  await (await list()).submit("/connections/stop");
  await restoreNow();
  assert.deepEqual(
    (await site.admin.subscriptions()).map(({ state }) => state),
    ["stopped"],
  );
  await assert.rejects(subscribe(), { data: { reason: "watch_stopped" } });
});

test("linked tokens stay as the old store has them: replaced, or gone", async (t) => {
  const desk = await openApiDesk(t);
  const [ada, bob] = ["1", "2"].map(desk.as);
  const file = backupOf(desk.dataDir);
  desk.app.tokens.delete(TOKENS[1]);
  desk.app.tokens.set("new-token-of-ada", 1);
  desk.link("1", "new-token-of-ada");
  desk.beside(({ accounts }) => accounts.unlink("2"));
  await desk.restart(() => restore(desk.dataDir, file));
  assert.equal((await callTool(ada, "get_me")).structuredContent.user.id, 1);
  assert.equal((await callTool(bob, "get_me")).isError, true);
});

test("a store that was made anew after a loss takes no token from the backup, and keeps its own", async (t) => {
  const file = backupOf((await openApiDesk(t)).dataDir);
  for (const meanwhile of [[], ["3"]]) {
    const dataDir = tempFolder();
    const withAccounts = (work) => {
      const store = openStore(dataDir);
      const result = work(new Accounts({ store, clock: systemClock, cipher: new TokenCipher(dataDir) }));
      store.close();
      return result;
    };
    withAccounts((accounts) =>
      meanwhile.map((subject) => accounts.link({ subject }, { since: "" }, { token: "t" })),
    );
    restore(dataDir, file);
    const subjects = withAccounts((accounts) => accounts.list().map(({ subject }) => subject));
    assert.deepEqual(subjects.sort(), ["1", "2", ...meanwhile]);
  }
});
