import assert from "node:assert/strict";
import { test } from "node:test";
import { DAY, MINUTE } from "../../src/runtime/clock.ts";
import { registerClient } from "../support/oauth.ts";
import { startSite } from "../support/site.ts";
import { until } from "../support/wait.ts";
import { connectionsShown } from "./shown.ts";

const tryCode = async (site, code, visitor = site.visitor()) =>
  (await visitor.open(`${site.url}/connections`)).submit("/sign-in", { code });

test("a code signs in once, however it is typed", async (t) => {
  const site = await startSite(t);
  for (const retype of [
    (code) => ` ${code.toLowerCase()}\r\n`,
    (code) => code.replaceAll("-", ""),
    (code) => `“${code.replaceAll("-", " – ").replaceAll("0", "O").replaceAll("1", "l")}”`,
  ]) {
    const code = site.invite("ada");
    assert.match((await tryCode(site, retype(code))).text, /Signed in as ada/);
    assert.match((await tryCode(site, code)).text, /has been used/);
  }
});

test("a browser may repeat its code for a minute, but not after signing out", async (t) => {
  const site = await startSite(t);
  for (const then of [() => site.pass(MINUTE), (page) => page.submit("/sign-out")]) {
    const code = site.invite("ada");
    const form = await site.visitor().open(`${site.url}/connections`);
    await form.submit("/sign-in", { code });
    const again = await form.submit("/sign-in", { code });
    assert.equal(again.status, 200);
    await then(again);
    assert.equal((await form.submit("/sign-in", { code })).status, 400);
  }
});

test("the root, the endpoint and unknown paths are pages for people, and JSON for programs", async (t) => {
  const site = await startSite(t, { publicUrl: "https://apps.example/events" });
  const browse = (path) => site.visitor().open(site.url + path, { headers: { accept: "text/html,*/*" } });
  for (const [path, status] of [
    ["", 200],
    ["/", 200],
    ["/mcp", 401],
  ]) {
    const page = await browse(path);
    assert.equal(page.status, status);
    assert.ok(page.text.includes(`${site.url}/mcp`));
    assert.match((await page.follow("See your connections")).text, /Sign in to see/);
  }
  const lost = await browse("/no/such/page");
  assert.equal(lost.status, 404);
  assert.match((await lost.follow("Start page")).text, /Connect an assistant/);
  const posted = await site.send(`${site.url}/`, { method: "POST", body: "{}" });
  assert.equal(posted.status, 404);
  assert.ok((await posted.json()).message.includes(`${site.url}/mcp`));
});

test("of two people who race with one code, one gets in", async (t) => {
  const site = await startSite(t);
  const code = site.invite("ada");
  const pages = await Promise.all([tryCode(site, code), tryCode(site, code)]);
  assert.deepEqual(pages.map(({ status }) => status).sort(), [200, 400]);
});

test("a code expires, needs a member, and survives a host that cannot answer", async (t) => {
  const site = await startSite(t);
  const [old, code] = [site.invite("ada"), site.invite("ada")];
  assert.match((await tryCode(site, site.invite("stranger"))).text, /no access to Acme Desk/);
  site.host.down = true;
  assert.equal((await tryCode(site, code)).status, 503);
  site.host.down = false;
  assert.equal((await tryCode(site, code)).status, 200);
  site.clock.jump(DAY);
  assert.equal((await tryCode(site, old)).status, 400);
});

test("wrong codes slow down that browser, and nobody else", async (t) => {
  const site = await startSite(t);
  const guesser = site.visitor();
  const statuses = [];
  for (let guess = 0; guess < 11; guess++)
    statuses.push((await tryCode(site, `${guess}-wrong`, guesser)).status);
  assert.deepEqual(statuses, [...Array(10).fill(400), 429]);
  assert.equal((await tryCode(site, site.invite("bob"))).status, 200);
  await site.pass(MINUTE);
  assert.equal((await tryCode(site, site.invite("ada"), guesser)).status, 200);
});

test("guesses at the rest of a partly seen code are limited across browsers", async (t) => {
  const site = await startSite(t);
  const code = site.invite("ada");
  for (let guess = 0; guess < 10; guess++) await tryCode(site, code.slice(0, 6) + guess);
  assert.equal((await tryCode(site, code)).status, 429);
  assert.equal((await tryCode(site, site.invite("ada"))).status, 200);
});

test("a sign-in ends on sign-out, or after 30 days", async (t) => {
  const site = await startSite(t);
  const [leaver, stayer] = [await site.signIn("ada"), await site.signIn("ada")];
  const signedIn = async (visitor) =>
    /Signed in as/.test((await visitor.open(`${site.url}/connections`)).text);
  const before = new Map(leaver.cookies);
  await (await leaver.open(`${site.url}/connections`)).submit("/sign-out");
  for (const cookie of before) leaver.cookies.set(...cookie);
  assert.deepEqual([await signedIn(leaver), await signedIn(stayer)], [false, true]);
  site.clock.jump(30 * DAY);
  assert.ok(!(await signedIn(stayer)));
});

test("sign-in leads only to our own pages", async (t) => {
  const site = await startSite(t);
  for (const next of [
    "https://other.example/",
    ".other.example",
    "@other.example",
    "//other.example",
    "/oauth/authorize?\r\nx: y",
  ]) {
    const page = await site.visitor().open(`${site.url}/connections`);
    const landed = await page.submit("/sign-in", { code: site.invite("ada"), next });
    assert.equal(landed.leftFor, undefined);
    assert.match(landed.text, /Your connections|cannot be connected/);
  }
});

test("forms from another site or browser change nothing, and pages cannot be framed", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site);
  const visitor = await site.signIn("ada");
  await client.connect(visitor);
  const list = await visitor.open(`${site.url}/connections`);
  const anothersToken = (await site.visitor().open(`${site.url}/connections`)).source.match(
    /"formToken" value="(.+?)"/,
  )[1];

  for (const [page, path, fields] of [
    [await site.visitor().open(`${site.url}/connections`), "/sign-in", { code: site.invite("ada") }],
    [await visitor.open(client.authorizeUrl()), "/oauth/consent", { decision: "allow" }],
    [await list.follow("End connection"), "/connections/end", {}],
    [await list.follow("Change"), "/connections/change", {}],
    [list, "/sign-out", {}],
  ]) {
    assert.equal(page.headers.get("x-frame-options"), "DENY");
    assert.match(page.headers.get("content-security-policy"), /default-src 'none'.*frame-ancestors 'none'/);
    for (const origin of ["https://other.example", "null"]) {
      assert.equal((await page.submit(path, fields, { origin })).status, 403);
    }
    for (const formToken of [[], anothersToken])
      assert.equal((await page.submit(path, { ...fields, formToken })).status, 403);
    assert.equal((await page.submit(path, { ...fields, padding: "x".repeat(70_000) })).status, 413);
  }
  assert.equal((await connectionsShown(site, await site.signIn("ada"))).length, 1);
});

test("a client's name and state stay text", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site, {
    client_name: `</title><img src=x>"\u202e\n${"long ".repeat(50)}`,
  });
  const visitor = await site.signIn("ada");
  await client.connect(visitor);
  const url = client.authorizeUrl({ state: '"><img src=x>' });
  for (const page of [
    await site.visitor().open(url),
    await visitor.open(url),
    await visitor.open(`${site.url}/connections`),
  ]) {
    assert.ok(page.text.includes('</title><img src=x>" long'));
    assert.doesNotMatch(page.source, /<img|\u202e|(long ){20}/);
  }
});

test("someone who has left cannot consent, and a consent page does not carry over to another person", async (t) => {
  const site = await startSite(t);
  const url = (await registerClient(site)).authorizeUrl();
  const visitor = await site.signIn("ada");
  const consent = await visitor.open(url);
  site.host.members.delete("ada");
  const refused = await consent.submit("/oauth/consent", { decision: "allow" });
  assert.equal(refused.status, 403);

  await (await refused.submit("/sign-out")).submit("/sign-in", { code: site.invite("bob") });
  assert.match(
    (await consent.submit("/oauth/consent", { decision: "allow" })).text,
    /signed in as someone else/,
  );
  site.host.members.add("ada");
  for (const subject of ["ada", "bob"])
    assert.deepEqual(await connectionsShown(site, await site.signIn(subject)), []);
});

test("/connections shows a person their own watches and calls, and ends only their own", async (t) => {
  const site = await startSite(t);
  const [ada, bob] = [await site.signIn("ada"), await site.signIn("bob")];
  const { access_token } = await (await registerClient(site)).connect(ada);
  await (await registerClient(site, { client_name: "Bob's bot" })).connect(bob);
  await site.subscribe(access_token, { priority: ["high", "urgent"] });
  await site.rpc(access_token, "tools/call", { name: "get_invoice", arguments: {} });
  await site.expectDelivery();

  const list = (visitor) => visitor.open(`${site.url}/connections`);
  await until(async () =>
    /A ticket is openedPriority: high, urgent.*Sent just now.*Get invoiceDone/.test((await list(ada)).text),
  );
  assert.doesNotMatch((await list(bob)).text, /Helper|A ticket/);

  const connection = (await connectionsShown(site, ada))[0].id;
  for (const [link, path] of [
    ["End connection", "/connections/end"],
    ["Change", "/connections/change"],
  ]) {
    assert.equal((await (await (await list(bob)).follow(link)).submit(path, { connection })).status, 404);
    assert.equal((await bob.open(`${site.url}${path}?connection=${connection}`)).status, 404);
  }
  const question = await (await list(ada)).follow("End connection");
  assert.equal((await site.rpc(access_token, "events/list")).status, 200);
  assert.match(
    (await question.submit("/connections/end")).text,
    /Helper was disconnected.*Nothing is connected/,
  );
  assert.equal((await site.rpc(access_token, "events/list")).status, 401);
});

test("an embedding host says who is signed in, and where to sign in", async (t) => {
  const signIn = {
    user: (request) => request.headers.get("cookie").match(/host-user=(\w+)/)?.[1],
    url: (returnTo) => `https://app.example/login?${new URLSearchParams({ returnTo })}`,
  };
  const site = await startSite(t, { signIn });
  const client = await registerClient(site);
  const visitor = site.visitor();
  const { leftFor } = await visitor.open(client.authorizeUrl());
  assert.equal(leftFor.searchParams.get("returnTo"), client.authorizeUrl());

  visitor.cookies.set("host-user", "stranger");
  assert.equal((await visitor.open(client.authorizeUrl())).status, 403);
  visitor.cookies.set("host-user", "bob");
  await client.connect(visitor);
  assert.match((await visitor.open(`${site.url}/connections`)).text, /Signed in as bob.*Helper/);
  assert.doesNotMatch((await visitor.open(`${site.url}/connections`)).text, /Sign out/);
});

test("a link cannot do what a form does: allow a client, or fill in a code", async (t) => {
  const site = await startSite(t);
  const [client, ada] = [await registerClient(site), await site.signIn("ada")];
  for (const decision of ["allow", "deny"]) {
    const page = await ada.open(client.authorizeUrl({ decision, subject: "ada", tool: "get_ticket" }));
    assert.deepEqual([page.status, page.leftFor], [200, undefined]);
  }
  assert.deepEqual(await connectionsShown(site, ada), []);

  const code = site.invite("bob");
  const { source } = await site.visitor().open(`${site.url}/sign-in?news=wrongCode&code=${code}`);
  assert.ok(source.includes("Sign-in code") && !source.includes(code));
});
