import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { MINUTE } from "../../src/runtime/clock.ts";
import { callTool, TOKENS } from "../support/app-api.ts";
import { createSigner, serveDocuments, startOpenIdProvider } from "../support/identity.ts";
import { registerClient } from "../support/oauth.ts";
import { PUBLIC_URL, startApiSite, startSite } from "../support/site.ts";
import { createVisitor } from "../support/visitor.ts";

const list = (site, visitor) => visitor.open(`${site.url}/connections`);
const withToken = async (site, fields, visitor = site.visitor()) =>
  (await list(site, visitor)).submit("/sign-in/token", fields);
const linked = (site) => site.admin.people({ state: "linked" });
const said = async (client, name, input) => (await callTool(client, name, input)).content[0].text;

function assertKeptNowhere(site, pages, secrets) {
  const files = readdirSync(site.dataDir).map((name) => readFileSync(join(site.dataDir, name), "latin1"));
  const written = [...files, JSON.stringify(site.log), ...pages.map(({ source }) => source)].join();
  for (const secret of secrets) assert.ok(!written.includes(secret));
}

test("a person's own token signs them in and links their account, and is shown nowhere", async (t) => {
  const site = await startApiSite(t);
  const form = await list(site, site.visitor());
  assert.match(form.text, /Your own token for Acme Desk/);
  assert.ok(form.source.includes(`href="${site.app.url}/my/token"`));
  const wrong = await form.submit("/sign-in/token", { token: `${TOKENS[1]}x` });
  assert.match(wrong.text, /does not accept that token/);
  const right = await wrong.submit("/sign-in/token", { token: ` ${TOKENS[1]}\n` });
  assert.match(right.text, /Signed in as Ada.*Linked as user1 just now/);
  assertKeptNowhere(site, [wrong, right], [TOKENS[1]]);
  site.disconnect("1");
  assert.deepEqual(await linked(site), []);
});

test("a token needs a member, and an app that is down is not a wrong token", async (t) => {
  const site = await startApiSite(t);
  site.app.tokens.set("of-a-stranger", 9);
  assert.equal((await withToken(site, { token: "of-a-stranger" })).status, 403);
  site.app.intercept = () => 502;
  assert.match((await withToken(site, { token: TOKENS[1] })).text, /Acme Desk is not answering/);
  assert.deepEqual(await linked(site), []);
});

test("with HTTP Basic the page takes a user name too, and guesses at one user are limited", async (t) => {
  const edit = ({ api }) => Object.assign(api, { headers: { "X-Api-Key": "Basic {token}" } });
  const site = await startApiSite(t, { edit });
  for (const [pair, id] of [
    ["ädä:abcd efgh", 1],
    ["bob:right", 2],
  ])
    site.app.tokens.set(`Basic ${Buffer.from(pair).toString("base64")}`, id);
  const wrong = await withToken(site, { user: "bob", token: "wrong" });
  assert.match(wrong.source, /name="user" value="bob"/);
  for (let guess = 1; guess < 10; guess++) await withToken(site, { user: "Bob", token: `wrong${guess}` });
  assert.equal((await withToken(site, { user: "bob", token: "right" })).status, 429);
  assert.match((await withToken(site, { user: "ädä", token: "abcd efgh" })).text, /Signed in as Ada/);
});

/** An app that takes HTTP Basic, where user 1 is "ada:hers" and user 2 is "bob:his". */
async function startBasicSite(t) {
  const edit = ({ api }) => Object.assign(api, { headers: { "X-Api-Key": "Basic {token}" } });
  const site = await startApiSite(t, { edit });
  site.app.tokens.set(`Basic ${btoa("ada:hers")}`, 1).set(`Basic ${btoa("bob:his")}`, 2);
  const linkAs = async (subject) => {
    const page = await list(site, await site.signIn(subject));
    return (user, token) => page.submit("/account/link", { user, token });
  };
  return { site, linkAs };
}

test("others' guesses at a user name do not keep its signed-in owner from linking", async (t) => {
  const { site, linkAs } = await startBasicSite(t);
  const [ada, bob] = [await linkAs("1"), await linkAs("2")];
  for (let guess = 0; guess < 5; guess++) {
    await withToken(site, { user: "bob", token: `wrong${guess}` });
    await ada("bob", `wrong${guess}`);
  }
  assert.match((await bob("bob", "his")).text, /Your token is linked/);

  assert.equal((await withToken(site, { user: "bob", token: "his" })).status, 429);
  const [right, wrong] = [await ada("bob", "his"), await ada("bob", "wrong")];
  assert.deepEqual([right.status, right.text], [429, wrong.text]);
});

test("someone who is signed in has ten guesses, also at their own name", async (t) => {
  const { site, linkAs } = await startBasicSite(t);
  const bob = await linkAs("2");
  for (let guess = 0; guess < 10; guess++) assert.equal((await bob("bob", `wrong${guess}`)).status, 400);
  assert.equal((await bob("bob", "his")).status, 429);
  assert.equal(site.app.requests.length, 10);
});

test("of guesses that are sent at once, only ten are told the answer", async (t) => {
  const { site } = await startBasicSite(t);
  const guesses = Array.from({ length: 30 }, (_, n) => withToken(site, { user: "bob", token: `wrong${n}` }));
  const statuses = (await Promise.all(guesses)).map(({ status }) => status);
  assert.deepEqual(statuses.sort(), [...Array(10).fill(400), ...Array(20).fill(429)]);
});

test("strangers cannot flood the app through the sign-in page, nor keep someone who is signed in from linking", async (t) => {
  const site = await startApiSite(t);
  await Promise.all(Array.from({ length: 100 }, (_, n) => withToken(site, { token: `guess${n}` })));
  assert.equal(site.app.requests.length, 60);
  await (await list(site, await site.signIn("1"))).submit("/account/link", { token: TOKENS[1] });
  assert.deepEqual(await linked(site), ["1"]);
});

test("someone who came by a code links their own token before consent", async (t) => {
  const site = await startApiSite(t);
  const [client, visitor] = [await registerClient(site), await site.signIn("1")];
  const ask = await visitor.open(client.authorizeUrl());
  assert.match(ask.text, /Link your Acme Desk account/);
  assert.doesNotMatch(ask.text, /Skip/);
  assert.equal((await ask.submit("/oauth/consent")).leftFor.searchParams.get("error"), "access_denied");

  const bobs = await ask.submit("/account/link", { token: TOKENS[2] });
  assert.match(bobs.text, /someone else's/);
  assert.deepEqual(await linked(site), []);
  assert.match(
    (await bobs.submit("/account/link", { token: TOKENS[1] })).text,
    /Connect Helper to Acme Desk\?/,
  );
});

test("linking can be skipped where some events need no token, and is never asked for with {subject}", async (t) => {
  const mixed = await startApiSite(t, {
    edit({ tools, events }) {
      tools.list = { description: "List", query: "SELECT id, team FROM tickets", scope: { team: "team" } };
      events.plain = { ...events.created, tool: "list", scope: { team: "team" } };
    },
  });
  const ask = await (await mixed.signIn("1")).open((await registerClient(mixed)).authorizeUrl());
  const consent = await ask.submit("/oauth/consent");
  assert.ok((await consent.submit("/oauth/consent", { decision: "allow" })).leftFor.searchParams.has("code"));

  const site = await startApiSite(t, {
    edit: ({ api }) => Object.assign(api, { headers: { "X-User": "{subject}" } }),
  });
  assert.doesNotMatch((await list(site, site.visitor())).text, /token/);
  await (await registerClient(site)).connect(await site.signIn("1"));
});

test("/connections says what to do about a dead token, replaces it and removes it", async (t) => {
  const site = await startApiSite(t);
  const visitor = site.visitor();
  await withToken(site, { token: TOKENS[1] }, visitor);
  const agent = site.mcp((await (await registerClient(site)).connect(visitor)).access_token);
  site.app.tokens.delete(TOKENS[1]);
  assert.match(await said(agent, "get_me"), /no longer accepts/);
  const page = await list(site, visitor);
  assert.match(page.text, /no longer accepts your token.*Until you link one/);

  site.app.tokens.set("a-new-token-of-ada", 1);
  const mended = await page.submit("/account/link", { token: "a-new-token-of-ada" });
  assert.match(mended.text, /Your token is linked/);
  assert.match(await said(agent, "get_me"), /user1/);
  assert.match((await mended.submit("/account/unlink")).text, /No token of yours is linked/);
  assert.match(await said(agent, "get_me"), /No token for the app is linked/);
});

test("two holders of one id never see, use or remove each other's token", async (t) => {
  const site = await startApiSite(t);
  const bob = site.visitor();
  const bobsPage = await withToken(site, { token: TOKENS[2] }, bob);
  site.db.exec("UPDATE users SET name = 'Carol', joined = 'Friday' WHERE id = 2");
  await site.pass(MINUTE);
  const carolsPage = await list(site, await site.signIn("2"));
  assert.match(carolsPage.text, /Signed in as Carol.*No token of yours/);
  site.app.tokens.set("token-of-carol", 2);
  await carolsPage.submit("/account/link", { token: "token-of-carol" });

  await bobsPage.submit("/account/unlink");
  await bobsPage.submit("/account/link", { token: TOKENS[2] });
  assert.deepEqual(await linked(site), ["2"]);
  assert.match(await site.admin.text("/person?subject=2"), /linked Account/);
  site.app.requests.length = 0;
  await said(site.mcp(site.wakeline().createKey("2")), "get_me");
  assert.equal(site.app.requests.at(-1).headers["x-api-key"], "token-of-carol");
});

test("tools that write are apart and unticked, and their calls are shown however much is read", async (t) => {
  const site = await startApiSite(t);
  site.db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Help', 0)");
  const [client, visitor] = [await registerClient(site), site.visitor()];
  await withToken(site, { token: TOKENS[1] }, visitor);
  assert.match(
    (await visitor.open(client.authorizeUrl())).text,
    /It may read.*Read a ticket.*make changes as you.*Add a note/,
  );
  const agent = site.mcp((await client.connect(visitor)).access_token);
  const mayWrite = async () => (await agent.toolNames()).includes("add_note");
  assert.ok(!(await mayWrite()));
  await client.connect(visitor, { choice: { tool: ["get_ticket", "add_note"] } });
  assert.ok(!(await mayWrite()));
  await client.connect(visitor, { choice: { act: "add_note" } });

  for (const text of ["On it", ""]) await callTool(agent, "add_note", { id: 1, text });
  for (let n = 0; n < 12; n++) await callTool(agent, "get_ticket", { id: 1 });
  assert.match(
    (await list(site, visitor)).text,
    /May change: Add note.*Changes made as you.*Id 1RefusedThe app did not accept it.*Id 1Done/,
  );
  assert.match((await visitor.open(client.authorizeUrl())).text, /Add a note It may do this now/);
  await client.connect(visitor);
  assert.ok(!(await mayWrite()));
  const question = await (await list(site, visitor)).follow("End connection");
  assert.match(
    (await question.submit("/connections/end")).text,
    /HelperEnded just now Changes made as you.*Done/,
  );
});

test("a key or an outside scope writes only with a tool that it names, or when told to act", async (t) => {
  const [{ origin, documents }, signer] = [await serveDocuments(t), await createSigner()];
  documents.set("/keys", { keys: [signer.jwk] });
  const outside = { issuer: origin, jwksUri: `${origin}/keys`, scopes: { all: "all", notes: ["add_note"] } };
  const site = await startApiSite(t, { auth: { outside } });
  const key = (options) => site.wakeline().createKey("1", options);
  const jwt = (scope) => signer.sign({ iss: origin, aud: `${site.url}/mcp`, sub: "1", exp: 2 ** 33, scope });
  const mayWrite = async (token) => (await site.mcp(await token).toolNames()).includes("add_note");
  for (const token of [key({ act: true }), key({ tools: ["add_note"] }), jwt("all notes")])
    assert.ok(await mayWrite(token));
  for (const token of [key(), key({ tools: ["get_ticket"] }), jwt("all")])
    assert.ok(!(await mayWrite(token)));
});

/** An app that is its own OpenID provider, and takes that provider's access tokens for user 1. */
async function withAppAsProvider(t) {
  const state = {};
  const provider = await startOpenIdProvider(t, `${PUBLIC_URL}/sign-in/callback`, { a7: {} }, state);
  const site = await startApiSite(t, { auth: { openid: { ...provider, isApp: true } } });
  const issued = { access: [], refresh: [] };
  state.provider.on(
    "access_token.saved",
    ({ jti }) => issued.access.push(jti) && site.app.tokens.set(jti, 1),
  );
  state.provider.on("refresh_token.saved", ({ jti }) => issued.refresh.push(jti));

  const visitor = site.visitor();
  const { leftFor } = await (await list(site, visitor)).submit("/sign-in/openid");
  const form = await createVisitor(fetch, provider.issuer).open(leftFor);
  const page = await visitor.open(
    (await form.submit(form.source.match(/\/login\/[\w-]+/)[0], { user: "a7" })).leftFor.href,
  );
  return { site, state, issued, visitor, page, agent: site.mcp(site.wakeline().createKey("1")) };
}

test("where the provider is the app, signing in links the account, and its token is renewed once at a time", async (t) => {
  const { site, issued, page, agent } = await withAppAsProvider(t);
  assert.match(page.text, /Signed in as Ada.*Linked as user1/);
  for (const count of [2, 3]) {
    await site.restart();
    site.clock.jump(10 * MINUTE);
    site.app.tokens.clear();
    for (const text of await Promise.all([1, 2, 3].map(() => said(agent, "get_me"))))
      assert.match(text, /user1/);
    assert.equal(issued.access.length, count);
  }
  assertKeptNowhere(site, [page], [...issued.access, ...issued.refresh]);
});

test("a token that nobody uses is kept fresh", async (t) => {
  const { site, issued } = await withAppAsProvider(t);
  await site.pass(7 * MINUTE);
  assert.equal(issued.refresh.length, 1);
  await site.pass(MINUTE);
  assert.equal(issued.refresh.length, 2);
});

test("a token that dies early is renewed, and a provider's outage costs nobody their link", async (t) => {
  const { site, state, visitor, agent } = await withAppAsProvider(t);
  site.app.tokens.clear();
  await said(agent, "get_me").catch(() => {});
  assert.match(await said(agent, "get_me"), /user1/);

  state.status = 503;
  site.clock.jump(9 * MINUTE);
  assert.match(await said(agent, "get_me"), /user1/);
  site.clock.jump(MINUTE);
  await assert.rejects(said(agent, "get_me"), { data: { reason: "host_unavailable", retryable: true } });
  assert.match((await list(site, visitor)).text, /Linked as/);
  state.status = undefined;
  await site.pass(MINUTE);
  assert.match(await said(agent, "get_me"), /user1/);
});

test("a grant that was ended at the provider asks the person to link again", async (t) => {
  const { site, state, issued, visitor, agent } = await withAppAsProvider(t);
  await (await state.provider.RefreshToken.find(issued.refresh[0])).destroy();
  site.clock.jump(10 * MINUTE);
  assert.match(await said(agent, "get_me"), /no longer accepts/);
  assert.match((await list(site, visitor)).text, /no longer accepts your token.*Link with Acme Desk/);
});

test("isApp without an API that takes a token is refused at start", async (t) => {
  const openid = { issuer: "https://id.example", clientId: "wakeline", isApp: true };
  await assert.rejects(startSite(t, { auth: { openid } }), /auth\.openid\.isApp: needs source\.api/);
});
