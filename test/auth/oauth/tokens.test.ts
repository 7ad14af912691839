import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { DAY, HOUR, SECOND } from "../../../src/runtime/clock.ts";
import { endsIn } from "../../support/admin.ts";
import { registerClient } from "../../support/oauth.ts";
import { startSite } from "../../support/site.ts";
import { until } from "../../support/wait.ts";
import { connectionsShown } from "../../web/shown.ts";

async function connected(t, settings = {}) {
  const site = await startSite(t, settings);
  const client = await registerClient(site);
  const visitor = await site.signIn("ada");
  const works = async (token) => (await site.rpc(token, "events/list")).status === 200;
  return { site, client, visitor, works, tokens: await client.connect(visitor) };
}

/** Makes one kind of write fail, as on a full disk, until the returned function is called. */
function failWrites({ store }, kind) {
  store.db.exec(`CREATE TRIGGER failing BEFORE ${kind} BEGIN SELECT RAISE(ABORT, 'disk full'); END`);
  return () => store.db.exec("DROP TRIGGER failing");
}

test("one refresh token used five times in 75 seconds keeps the grant and its subscription; much later it ends both", async (t) => {
  const { site, client, works, tokens } = await connected(t);
  await site.subscribe(tokens.access_token);
  const answers = await Promise.all([
    client.refresh(tokens.refresh_token),
    client.refresh(tokens.refresh_token),
  ]);
  for (let use = 3; use <= 5; use++) {
    site.clock.jump(25 * SECOND);
    answers.push(await client.refresh(tokens.refresh_token));
  }
  assert.equal(new Set(answers.map((answer) => answer.refresh_token)).size, 5);
  for (const { access_token } of answers) assert.ok(await works(access_token));
  await site.expectDelivery();

  site.clock.jump(HOUR / 2);
  const latest = await client.refresh(answers[1].refresh_token);
  assert.ok(await works(latest.access_token));
  assert.equal((await client.refresh(tokens.refresh_token)).error, "invalid_grant");
  assert.ok(!(await works(latest.access_token)));
  assert.equal((await client.refresh(latest.refresh_token)).error, "invalid_grant");
  assert.deepEqual(endsIn(site.log), ["revoked"]);
});

test("a refresh that fails on our side leaves its token good for a later try", async (t) => {
  const { site, client, works, tokens } = await connected(t);
  const mend = failWrites(site, "INSERT ON oauthTokens WHEN NEW.kind = 'AccessToken'");
  assert.equal((await client.refresh(tokens.refresh_token)).status, 500);
  mend();
  site.clock.jump(HOUR);
  const next = await client.refresh(tokens.refresh_token);
  assert.equal(next.status, 200);
  assert.ok(await works(next.access_token));
});

test("a revocation that fails on our side takes when it is sent again", async (t) => {
  const { site, client, works, tokens } = await connected(t);
  const mend = failWrites(site, "UPDATE OF revokedAt ON connections");
  assert.equal((await client.revoke(tokens.refresh_token)).status, 500);
  mend();
  assert.equal((await client.revoke(tokens.refresh_token)).status, 200);
  assert.ok(!(await works(tokens.access_token)));
});

test("an access token lasts an hour, and its subscription outlasts it", async (t) => {
  const { site, works, tokens } = await connected(t);
  await site.subscribe(tokens.access_token);
  site.clock.jump(HOUR - SECOND);
  assert.ok(await works(tokens.access_token));
  site.clock.jump(SECOND);
  assert.ok(!(await works(tokens.access_token)));
  await site.expectDelivery();
});

test("a connection in use lasts for years; an idle one ends, and in time leaves nothing", async (t) => {
  const { site, client, works, tokens } = await connected(t);
  let latest = tokens;
  for (let round = 0; round < 10; round++) {
    await site.pass(89 * DAY);
    latest = await client.refresh(latest.refresh_token);
    assert.ok(await works(latest.access_token));
  }
  await site.pass(91 * DAY);
  const signedInAgain = await site.signIn("ada");
  await until(async () => (await connectionsShown(site, signedInAgain)).length === 0);
  assert.equal((await client.refresh(latest.refresh_token)).error, "invalid_grant");

  await site.pass(365 * DAY);
  const tables = ["connections", "oauthTokens", "oauthClients", "signIns", "invites"];
  await until(() => tables.every((table) => site.rows(`SELECT 1 FROM ${table}`).length === 0));
});

test("a consent whose code is never exchanged ends by itself", async (t) => {
  const { site, visitor } = await connected(t);
  await (await registerClient(site)).obtainCode(visitor);
  const [exchanged, ...others] = await connectionsShown(site, visitor);
  assert.equal(others.length, 1);
  await site.pass(DAY);
  await until(async () => (await connectionsShown(site, visitor)).length < 2);
  assert.deepEqual(await connectionsShown(site, visitor), [exchanged]);
});

test("grants survive a restart, but not a change of the resource", async (t) => {
  const { site, client, works, tokens } = await connected(t);
  await site.restart();
  assert.ok(await works(tokens.access_token));
  assert.ok(await works((await client.refresh(tokens.refresh_token)).access_token));
  await site.restart({ publicUrl: "https://moved.example" });
  assert.ok(!(await works(tokens.access_token)));
});

test("no secret reaches the store or the log", async (t) => {
  const site = await startSite(t);
  const registration = { token_endpoint_auth_method: "client_secret_post" };
  const client = await registerClient(site, registration);
  const [invite, visitor] = [site.invite("bob"), await site.signIn("ada")];
  const code = await client.obtainCode(visitor);
  const { access_token, refresh_token } = await client.exchange(code);
  await client.exchange(code);

  const files = readdirSync(site.dataDir).filter((name) => name.includes(".db"));
  const written =
    files.map((name) => readFileSync(join(site.dataDir, name), "latin1")).join() + JSON.stringify(site.log);
  assert.ok(written.includes(client.id));
  const secrets = [invite, invite.replaceAll("-", ""), code, access_token, refresh_token, client.secret];
  for (const secret of [...secrets, ...visitor.cookies.values()]) assert.ok(!written.includes(secret));
});

test("only an access token opens the endpoint, and only that counts as a use", async (t) => {
  const { site, client, visitor, works, tokens } = await connected(t);
  const refreshed = await client.refresh(tokens.refresh_token);
  for (const other of [refreshed.refresh_token, ...visitor.cookies.values()])
    assert.ok(!(await works(other)));
  assert.equal((await client.refresh(tokens.access_token)).error, "invalid_grant");
  const isUsed = async () => (await connectionsShown(site, visitor))[0].isUsed;
  assert.ok(!(await isUsed()));
  assert.ok(await works(refreshed.access_token));
  await until(isUsed);
});

test("revoking a refresh token ends the connection; an access token, or another client's attempt, does not", async (t) => {
  const { site, client, works, tokens } = await connected(t);
  assert.equal((await (await registerClient(site)).revoke(tokens.refresh_token)).status, 200);
  assert.equal((await client.revoke(tokens.access_token)).status, 200);
  assert.ok(!(await works(tokens.access_token)));

  const next = await client.refresh(tokens.refresh_token);
  assert.ok(await works(next.access_token));
  assert.equal((await client.revoke(next.refresh_token)).status, 200);
  assert.ok(!(await works(next.access_token)));
  assert.deepEqual(await connectionsShown(site, await site.signIn("ada")), []);
});

test("tokens die when another process revokes or removes their connection", async (t) => {
  for (const change of ["UPDATE connections SET revokedAt = 1", "DELETE FROM connections"]) {
    const { site, client, works, tokens } = await connected(t);
    site.store.db.exec(change);
    assert.ok(!(await works(tokens.access_token)));
    assert.equal((await client.refresh(tokens.refresh_token)).error, "invalid_grant");
  }
});

test("a host that cannot answer costs nobody their grant; someone who has left gets no new token", async (t) => {
  const { site, client, works, tokens } = await connected(t);
  site.host.down = true;
  const next = await client.refresh(tokens.refresh_token);
  assert.equal(next.status, 200);
  assert.notEqual((await site.rpc(next.access_token, "events/list")).status, 401);
  site.host.down = false;
  assert.ok(await works(next.access_token));

  site.host.members.delete("ada");
  assert.equal((await client.refresh(next.refresh_token)).error, "invalid_grant");
});

test("refreshing in a loop slows only that grant, and costs it nothing", async (t) => {
  const { site, client, visitor, tokens } = await connected(t);
  const other = await client.connect(visitor);
  const answers = await Promise.all(Array.from({ length: 301 }, () => client.refresh(tokens.refresh_token)));
  assert.deepEqual(
    answers.filter(({ status }) => status !== 200).map(({ status }) => status),
    [429],
  );
  assert.equal((await client.refresh(other.refresh_token)).status, 200);
  await site.pass(10 * SECOND);
  assert.equal((await client.refresh(tokens.refresh_token)).status, 200);
});
