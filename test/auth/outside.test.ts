import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { backUp, restore } from "../../src/operator/backup.ts";
import { DAY, MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { signInAsAdmin } from "../operator/admin-rig.ts";
import { endsIn } from "../support/admin.ts";
import { tempFolder } from "../support/folder.ts";
import { createSigner, serveDocuments } from "../support/identity.ts";
import { startSite } from "../support/site.ts";
import { until } from "../support/wait.ts";
import { connectionsShown } from "../web/shown.ts";

async function withIssuer(t, changes = {}) {
  const issuer = await serveDocuments(t);
  const { origin, documents } = issuer;
  const signer = await createSigner();
  documents.set("/.well-known/oauth-authorization-server", { issuer: origin, jwks_uri: `${origin}/keys` });
  documents.set("/keys", { keys: [signer.jwk] });
  const scopes = { tickets: ["get_ticket"], everything: "all" };
  const site = await startSite(t, { auth: { outside: { issuer: origin, scopes, ...changes } } });

  const seconds = () => Math.floor(site.clock.now() / SECOND);
  const claims = (more = {}) => {
    const who = { sub: "ada", client_id: "helper", scope: "tickets" };
    return { iss: origin, aud: `${site.url}/mcp`, iat: seconds(), exp: seconds() + 600, ...who, ...more };
  };
  const statusOf = async (token) => (await site.rpc(await token, "events/list")).status;
  return { site, issuer, seconds, claims, statusOf, token: (more = {}) => signer.sign(claims(more)) };
}

test("metadata points to the issuer, and our own authorization server is off", async (t) => {
  const { site, issuer } = await withIssuer(t);
  const metadata = await (await site.send(`${site.url}/.well-known/oauth-protected-resource/mcp`)).json();
  assert.deepEqual(
    [metadata.authorization_servers, metadata.scopes_supported],
    [[issuer.origin], ["tickets", "everything"]],
  );
  assert.equal((await site.send(`${site.url}/oauth/register`, { method: "POST", body: "{}" })).status, 404);
});

test("each token's scopes choose its tools, within one connection for each subject and client", async (t) => {
  const { site, token } = await withIssuer(t);
  const [narrow, wide] = [await token(), await token({ scope: undefined, scp: ["other", "everything"] })];
  assert.deepEqual(await site.eventsOf(wide), ["ticket.created", "invoice.paid"]);
  assert.deepEqual(await site.eventsOf(narrow), ["ticket.created"]);
  await site.eventsOf(await token({ client_id: "another" }));
  assert.equal((await connectionsShown(site, await site.signIn("ada"))).length, 2);

  const { tools } = (await site.rpc(wide, "tools/list")).result;
  const scopesOf = (name) => tools.find((tool) => tool.name === name).securitySchemes[0].scopes;
  assert.deepEqual([scopesOf("get_ticket"), scopesOf("get_invoice")], [["tickets"], ["everything"]]);

  const refused = await site.rpc(await token({ scope: "constructor other" }), "events/list");
  assert.equal(refused.status, 403);
  assert.match(refused.challenge, /error="insufficient_scope"/);
});

test("a scope that is asked for as api://app/Read is also known as Read", async (t) => {
  const { statusOf, token } = await withIssuer(t, {
    scopes: { "api://app/Read": "all", "desk/write": "all" },
  });
  const statuses = ["Read", "api://app/Read", "api://other/Read", "app", "write"].map((scp) =>
    statusOf(token({ scope: undefined, scp })),
  );
  assert.deepEqual(await Promise.all(statuses), [200, 200, 403, 403, 403]);
});

test("a token that is not the issuer's, not for us or not current gets 401", async (t) => {
  const { site, seconds, claims, statusOf, token } = await withIssuer(t);
  const refused = [
    token({ iss: "https://other.example" }),
    token({ aud: "https://other.example/mcp" }),
    token({ aud: undefined }),
    token({ exp: seconds() }),
    token({ exp: undefined }),
    token({ nbf: seconds() + 300 }),
    token({ sub: undefined }),
    (await createSigner()).sign(claims()),
    new UnsecuredJWT(claims()).encode(),
    new SignJWT(claims()).setProtectedHeader({ alg: "HS256" }).sign(Buffer.alloc(32)),
    "nonsense",
  ];
  assert.deepEqual(
    await Promise.all(refused.map(statusOf)),
    refused.map(() => 401),
  );
  assert.deepEqual(await site.admin.connections(), []);
});

test("keys that cannot be fetched are a retryable error, and a new key is picked up", async (t) => {
  const { site, issuer, claims, statusOf, token } = await withIssuer(t);
  issuer.status = 500;
  const answer = await site.rpc(await token(), "events/list");
  assert.deepEqual([answer.status, answer.challenge], [503, null]);
  issuer.status = 200;
  assert.equal(await statusOf(token()), 200);

  const next = await createSigner();
  issuer.documents.set("/keys", { keys: [next.jwk] });
  issuer.status = 500;
  await until(async () => (await statusOf(next.sign(claims()))) === 503);
  issuer.status = 200;
  assert.equal(await statusOf(next.sign(claims())), 200);
  assert.equal(await statusOf(token()), 401);
});

test("while an issuer lists its old and new keys, a token that names no key may be signed by either", async (t) => {
  const { issuer, claims, statusOf } = await withIssuer(t);
  const pairs = await Promise.all([1, 2, 3].map(() => generateKeyPair("ES256")));
  const keys = await Promise.all(pairs.slice(0, 2).map(({ publicKey }) => exportJWK(publicKey)));
  issuer.documents.set("/keys", { keys });
  const statuses = (more = {}) =>
    Promise.all(
      pairs.map(({ privateKey }) =>
        statusOf(new SignJWT(claims(more)).setProtectedHeader({ alg: "ES256" }).sign(privateKey)),
      ),
    );
  assert.deepEqual(await statuses(), [200, 200, 401]);
  assert.deepEqual(await statuses({ aud: "another" }), [401, 401, 401]);
});

test("a lease ends no later than its token, and a newer token extends it", async (t) => {
  const { site, seconds, token } = await withIssuer(t);
  const first = await site.subscribe(await token());
  assert.equal(Date.parse(first.refreshBefore), (seconds() + 600) * SECOND);
  await site.expectDelivery();
  site.clock.jump(5 * MINUTE);
  const second = await site.subscribe(await token());
  assert.deepEqual([second.id, Date.parse(second.refreshBefore)], [first.id, (seconds() + 600) * SECOND]);
});

test("ending the connection refuses the tokens issued until then", async (t) => {
  const { site, statusOf, token } = await withIssuer(t);
  const old = await token();
  await site.subscribe(old);
  await (
    await (await (await site.signIn("ada")).open(`${site.url}/connections`)).follow("End connection")
  ).submit("/connections/end");
  assert.equal(await statusOf(old), 401);

  site.clock.jump(MINUTE);
  assert.equal(await statusOf(token()), 200);
  assert.equal(await statusOf(old), 401);
  assert.deepEqual(endsIn(site.log), ["revoked"]);
  await until(
    () => site.rows("SELECT id FROM connections WHERE revokedAt IS NULL AND lastUsedAt").length === 1,
  );
  await site.pass(31 * DAY);
  await until(async () => (await site.admin.connections()).length === 0);
});

test("offboarding refuses the tokens issued until then, through any client and for as long as they last", async (t) => {
  const { site, seconds, statusOf, token } = await withIssuer(t);
  const lasting = (more) => token({ exp: seconds() + (365 * DAY) / SECOND, ...more });
  const seen = await lasting();
  assert.equal(await statusOf(seen), 200);
  const old = [
    seen,
    lasting({ client_id: "unseen" }),
    lasting({ client_id: "undated", iat: undefined }),
    lasting({ client_id: "by a clock that is ahead", iat: seconds() + 20 }),
  ];
  const bobs = lasting({ sub: "bob", iat: undefined });
  const statuses = () => Promise.all([...old, bobs].map(statusOf));
  site.disconnect("ada");
  assert.deepEqual(await statuses(), [401, 401, 401, 401, 200]);

  await site.pass(31 * DAY);
  await until(async () => (await site.admin.connections({ subject: "ada" })).length === 0);
  const newer = await token();
  assert.equal(await statusOf(newer), 200);
  // An undated token may be a new one by now.
  assert.deepEqual(await statuses(), [401, 401, 200, 401, 200]);
  site.disconnect("ada");
  assert.equal(await statusOf(token({ client_id: "unseen" })), 401);
});

test("someone who was never seen can be offboarded, and stays so after a restore", async (t) => {
  const { site, statusOf, token } = await withIssuer(t);
  const [old, file] = [await token(), join(tempFolder(), "copy.db")];
  backUp(site.dataDir, file);
  const { open } = await signInAsAdmin({ ...site, home: site.url });
  const done = await (await open("/admin/person?subject=ada")).submit("/admin/offboard");
  assert.match(done.text, /Offboarded "ada": ended any token that http\S+ has issued to them.*check it/);
  assert.equal(await statusOf(old), 401);

  await site.wakeline().stop();
  site.store.close();
  restore(site.dataDir, file);
  site.store = openStore(site.dataDir);
  await site.restart();
  assert.deepEqual([await statusOf(old), await statusOf(token({ sub: "bob" }))], [401, 200]);
});

test("a request that waits for the host while its person is offboarded makes no connection", async (t) => {
  const { site, statusOf, token } = await withIssuer(t);
  await site.subscribe(await token());
  site.host.members.delete("ada");
  await site.pass(MINUTE);
  site.host.members.add("ada");
  await site.pass(MINUTE);

  let answer = () => {};
  site.host.delayNext = new Promise((resolve) => {
    answer = resolve;
  });
  const status = statusOf(token());
  await until(() => site.host.delayNext === undefined);
  site.disconnect("ada");
  answer();
  assert.equal(await status, 401);
  assert.deepEqual(await connectionsShown(site, await site.signIn("ada")), []);
});

test("SQL maps a claim to the subject, and a host that cannot answer is no 401", async (t) => {
  const subjectQuery = "SELECT id AS subject FROM emails WHERE address = :claim";
  const { site, statusOf, token } = await withIssuer(t, { audience: "desk", claim: "upn", subjectQuery });
  const bob = await token({ aud: ["desk"], upn: "bob@example.com" });
  assert.equal(await statusOf(bob), 200);
  assert.equal((await connectionsShown(site, await site.signIn("bob"))).length, 1);
  assert.equal(await statusOf(token({ aud: "desk", upn: "nobody@example.com" })), 401);
  site.host.down = true;
  assert.equal(await statusOf(bob), 503);
});

test("a narrow token neither ends nor extends the webhook that a broad one made", async (t) => {
  const { site, token } = await withIssuer(t, {
    scopes: { invoices: ["get_invoice"], both: ["get_ticket", "get_invoice"] },
  });
  await site.subscribe(await token({ scope: "both" }));
  const narrow = await token({ scope: "invoices" });
  assert.deepEqual(await site.eventsOf(narrow), ["invoice.paid"]);
  await site.expectDelivery();
  site.host.down = true;
  await assert.rejects(site.subscribe(narrow), { code: -32023 });
});

test("a token from before its subject left does not work for the next holder of the id", async (t) => {
  const { site, token, statusOf } = await withIssuer(t);
  const old = await token();
  await site.subscribe(old);
  site.host.members.delete("ada");
  await site.pass(30 * SECOND);
  site.host.members.add("ada");
  await site.pass(SECOND);
  const fresh = await token();
  assert.deepEqual(
    [await statusOf(old), await site.eventsOf(fresh), await statusOf(old)],
    [401, ["ticket.created"], 401],
  );
  assert.deepEqual(endsIn(site.log), ["left"]);
});
