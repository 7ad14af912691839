import assert from "node:assert/strict";
import { test } from "node:test";
import { DAY, HOUR } from "../../../src/runtime/clock.ts";
import { publishChatGptLike, serveDocuments } from "../../support/identity.ts";
import { keptIn } from "../../support/kept.ts";
import { createOAuthClient, REDIRECT_URI, register, registerClient } from "../../support/oauth.ts";
import { startSite } from "../../support/site.ts";
import { until } from "../../support/wait.ts";

const isKnown = async (site, client) => (await site.visitor().open(client.authorizeUrl())).status === 200;
const clientsKept = (site) => keptIn(site.dataDir, /\bclient_[\w-]{22}/).length;

async function withDocument(t, changes = {}) {
  const publisher = await serveDocuments(t);
  const site = await startSite(t, { webhooks: { trustedOrigins: [publisher.origin] } });
  const { client_id, assertion } = await publishChatGptLike(publisher, changes);
  const signed = () => assertion(`${site.url}/oauth/token`);
  return { site, publisher, signed, client: createOAuthClient(site, { client_id }) };
}

test("a bad registration is refused with its cause, and nothing is stored", async (t) => {
  const site = await startSite(t);
  for (const [changes, error] of [
    ["{", "invalid_client_metadata"],
    ["[]", "invalid_client_metadata"],
    [{ redirect_uris: undefined }, "invalid_redirect_uri"],
    [{ redirect_uris: ["http://assistant.example/"] }, "invalid_redirect_uri"],
    [{ redirect_uris: ["javascript:alert(1)", `${REDIRECT_URI}#part`, "nonsense"] }, "invalid_redirect_uri"],
    [
      { redirect_uris: ["file:///a", "data:/a", "microsoft-edge://a", "x-safari-https://a", "app:a"] },
      "invalid_redirect_uri",
    ],
    [{ redirect_uris: [REDIRECT_URI + "x".repeat(5000)] }, "invalid_client_metadata"],
    [{ token_endpoint_auth_method: "tls_client_auth" }, "invalid_client_metadata"],
    [{ token_endpoint_auth_method: "private_key_jwt" }, "invalid_client_metadata"],
    [{ logo_uri: "x".repeat(40_000) }, "invalid_request"],
  ]) {
    const answer = await register(site, changes);
    assert.equal(answer.error, error);
    assert.ok(answer.error_description);
  }
  assert.equal(clientsKept(site), 0);
});

test("a client that names no method gets a secret, and needs it", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site, { token_endpoint_auth_method: undefined });
  const code = await client.obtainCode(await site.signIn("ada"));
  for (const client_secret of [undefined, "wrong"]) {
    assert.equal((await client.exchange(code, { client_secret })).error, "invalid_client");
  }
  const authorization = `Basic ${btoa(`${client.id}:${client.secret}`)}`;
  assert.equal((await client.exchange(code, { client_secret: undefined }, { authorization })).status, 200);
});

test("a loopback address matches on any port, and the person is warned", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site, {
    redirect_uris: ["http://127.0.0.1/done"],
  });
  const visitor = await site.signIn("ada");
  const consent = await visitor.open(client.authorizeUrl({ redirect_uri: "http://127.0.0.1:50123/done" }));
  assert.match(consent.text, /127\.0\.0\.1:50123.*a program on this device/);
});

test("an app's own scheme gets its code, at exactly the registered address", async (t) => {
  const site = await startSite(t);
  const visitor = await site.signIn("ada");
  for (const own of ["cursor://anysphere.cursor-mcp/oauth/callback", "com.example.app:/callback"]) {
    const redirect_uris = [own, REDIRECT_URI, "https://localhost/done", "javascript://x/%0Aalert(1)"];
    const client = await registerClient(site, { redirect_uris });
    const { text } = await visitor.open(client.authorizeUrl());
    assert.ok(text.includes(`sent back to ${own.split(":")[0]}://`));
    assert.match(text, /a program on this device/);
    await client.connect(visitor);
    for (const redirect_uri of [`${own}/more`, redirect_uris[3]])
      assert.equal((await visitor.open(client.authorizeUrl({ redirect_uri }))).status, 400);
  }
});

test("a client that waits on our own port is told so, before consent and where its answer arrives", async (t) => {
  const site = await startSite(t, { publicUrl: "http://127.0.0.1:8787" });
  const client = await registerClient(site, { redirect_uris: ["http://localhost:8787/callback"] });
  const consent = await (await site.signIn("ada")).open(client.authorizeUrl());
  const { leftFor } = await consent.submit("/oauth/consent", { decision: "allow" });
  const arrival = await site.visitor().open(leftFor.href, { headers: { accept: "text/html" } });
  for (const { text } of [consent, arrival]) assert.match(text, /port 8787.*on another port/);
});

test("an unused registration expires; one with a grant does not", async (t) => {
  const site = await startSite(t);
  const [used, unused] = [await registerClient(site), await registerClient(site)];
  await used.connect(await site.signIn("ada"));
  assert.equal(keptIn(site.dataDir, unused.id).length, 1);
  await site.pass(2 * DAY);
  assert.deepEqual([await isKnown(site, used), await isKnown(site, unused)], [true, false]);
  await until(() => keptIn(site.dataDir, unused.id).length === 0);
});

test("many registrations and unfinished requests neither fill the store nor shut anyone out", async (t) => {
  const site = await startSite(t);
  const early = await registerClient(site);
  const before = keptIn(site.dataDir).length;
  await Promise.all(Array.from({ length: 150 }, async () => isKnown(site, await registerClient(site))));
  assert.equal(clientsKept(site), 100);
  assert.equal(keptIn(site.dataDir).length - before, 99, "nothing is kept but those clients");

  const [late, unused] = [
    await registerClient(site, { token_endpoint_auth_method: "client_secret_post" }),
    await registerClient(site),
  ];
  await site.restart();
  await early.connect(await site.signIn("bob"));
  const { refresh_token } = await late.connect(await site.signIn("ada"));

  const [id, contents, seal] = unused.id.split(".");
  const renamed = Buffer.from(Buffer.from(contents, "base64url").toString().replace("Helper", "Forged"));
  const altered = createOAuthClient(site, { client_id: [id, renamed.toString("base64url"), seal].join(".") });
  assert.deepEqual([await isKnown(site, unused), await isKnown(site, altered)], [true, false]);

  await site.pass(2 * DAY);
  assert.equal((await late.refresh(refresh_token)).status, 200);
  assert.ok(!(await isKnown(site, unused)));
});

test("a document shaped like ChatGPT's connects with either method that it lists", async (t) => {
  const { site, publisher, client, signed } = await withDocument(t);
  const visitor = await site.signIn("ada");
  const { text } = await visitor.open(client.authorizeUrl());
  assert.ok(
    text.includes(`Connect ChatGPT to Acme Desk? Its name comes from ${new URL(publisher.origin).host}`),
  );

  const assertion = await signed();
  const tokens = await client.exchange(await client.obtainCode(visitor), assertion);
  assert.equal((await client.refresh(tokens.refresh_token, assertion)).error, "invalid_client");
  assert.equal((await client.refresh(tokens.refresh_token, await signed())).status, 200);
  assert.equal((await client.refresh(tokens.refresh_token)).status, 200);
  assert.deepEqual(publisher.requests, ["/oauth/client.json", "/oauth/jwks.json"]);
});

test("a document that lists only private_key_jwt needs a signature by its own key", async (t) => {
  const { site, client, signed } = await withDocument(t, {
    token_endpoint_auth_methods_supported: undefined,
  });
  const code = await client.obtainCode(await site.signIn("ada"));
  const stranger = await publishChatGptLike(await serveDocuments(t), { client_id: client.id });
  assert.equal((await client.exchange(code)).error, "invalid_client");
  assert.equal((await client.exchange(code, await stranger.assertion(site.url))).error, "invalid_client");
  assert.equal((await client.exchange(code, await signed())).status, 200);
});

test("a client's new key works at once, a withdrawn one soon stops, and bad signatures cause few requests", async (t) => {
  const { site, publisher, client, signed } = await withDocument(t);
  const { refresh_token } = await client.exchange(
    await client.obtainCode(await site.signIn("ada")),
    await signed(),
  );
  const refreshWith = async (key) =>
    (await client.refresh(refresh_token, await key.assertion(site.url))).status;
  const second = await publishChatGptLike(publisher);
  assert.equal(await refreshWith(second), 200);

  await publishChatGptLike(publisher);
  await site.pass(HOUR / 12 + 1);
  const before = publisher.requests.length;
  for (let n = 0; n < 20; n++) assert.equal(await refreshWith(second), 401);
  assert.ok(publisher.requests.length - before < 10);
});

test("a publisher that refuses this server is named, and the operator can have clients register instead", async (t) => {
  const { site, publisher, client } = await withDocument(t);
  const { refresh_token } = await client.connect(await site.signIn("ada"));
  publisher.status = 403;
  publisher.documents.set("/other.json", {});
  const newcomer = createOAuthClient(site, { client_id: `${publisher.origin}/other.json` });
  const { text } = await site.visitor().open(newcomer.authorizeUrl());
  assert.match(text, /refuses to tell this server.*HTTP 403.*auth\.clientDocuments/);

  await site.restart({ auth: { clientDocuments: false } });
  const metadata = await (await site.send(`${site.url}/.well-known/oauth-authorization-server`)).json();
  assert.equal(metadata.client_id_metadata_document_supported, false);
  await (await registerClient(site)).connect(await site.signIn("bob"));
  assert.equal((await client.refresh(refresh_token)).status, 200);
});

test("a publisher's outage costs no grant, but a withdrawn document stops its client", async (t) => {
  const { site, publisher, client, signed } = await withDocument(t);
  const { refresh_token } = await client.connect(await site.signIn("ada"));
  await site.restart();
  publisher.status = 500;
  const withoutKeys = await client.refresh(refresh_token, await signed());
  assert.deepEqual([withoutKeys.status, withoutKeys.error], [503, "temporarily_unavailable"]);
  const next = await client.refresh(refresh_token);
  assert.equal(next.status, 200);

  publisher.documents.clear();
  site.clock.jump(HOUR);
  assert.equal((await client.refresh(next.refresh_token)).status, 503);
  assert.ok(!(await isKnown(site, client)));
});

test("a document or key set that is wrong for a while never tells a client to discard its tokens", async (t) => {
  const { site, publisher, client, signed } = await withDocument(t);
  const { refresh_token } = await client.connect(await site.signIn("ada"));
  for (const [path, good] of [...publisher.documents]) {
    for (const wrong of [undefined, { message: "Back soon" }]) {
      publisher.documents.set(path, wrong);
      site.clock.jump(HOUR);
      const { status, error } = await client.refresh(refresh_token, await signed());
      assert.deepEqual([status, error], [503, "temporarily_unavailable"], path);
    }
    publisher.documents.set(path, good);
  }
  assert.equal((await client.refresh(refresh_token, await signed())).status, 200);
});

test("strangers' names are looked up one at a time, and a client with a grant does not wait for them", async (t) => {
  const publisher = await serveDocuments(t);
  publisher.origin = publisher.origin.replace("127.0.0.1", "publisher.example");
  const slowLookups = [];
  let isSlow = true;
  const resolver = async (name) => {
    if (name === "publisher.example") return ["127.0.0.1"];
    if (isSlow) await new Promise((finish) => slowLookups.push(finish));
    return [];
  };
  const site = await startSite(t, { resolver, webhooks: { trustedOrigins: [publisher.origin] } });
  const { client_id, assertion } = await publishChatGptLike(publisher);
  const client = createOAuthClient(site, { client_id });
  const { refresh_token } = await client.connect(await site.signIn("ada"));
  site.clock.jump(HOUR);

  const strangers = Array.from({ length: 10 }, (_, n) =>
    createOAuthClient(site, { client_id: `https://slow${n}.example/client.json` }).exchange("any"),
  );
  await until(() => slowLookups.length > 0);
  assert.equal((await client.refresh(refresh_token, await assertion(site.url))).status, 200);
  assert.equal(slowLookups.length, 1);

  isSlow = false;
  slowLookups[0]();
  for (const { status } of await Promise.all(strangers)) assert.equal(status, 503);
});

test("a bad document gets a page that names the cause", async (t) => {
  const { site, publisher, client } = await withDocument(t);
  const good = publisher.documents.get("/oauth/client.json");
  const open = (changes = {}) => site.visitor().open(client.authorizeUrl(changes));
  for (const [changes, cause] of [
    [{ client_id: "https://other.example/client.json" }, /names another client_id/],
    [{ token_endpoint_auth_methods_supported: ["client_secret_post"] }, /can hold no secret/],
    [{ redirect_uris: [] }, /redirect_uris/],
    [{ logo_uri: "x".repeat(70_000) }, /is larger than/],
  ]) {
    publisher.documents.set("/oauth/client.json", { ...good, ...changes });
    assert.match((await open()).text, cause);
  }
  assert.match((await open({ client_id: `${publisher.origin}/a/../b` })).text, /must be a URL with a path/);

  publisher.status = 302;
  assert.equal((await open()).status, 503);
  assert.ok(!publisher.requests.includes("/moved"));
  assert.deepEqual(keptIn(site.dataDir, /https?:/), []);
});

test("documents and keys are not fetched from an address that is not public or trusted", async (t) => {
  const own = await serveDocuments(t);
  const { port } = new URL(own.origin);
  const site = await startSite(t, { resolver: async () => ["127.0.0.1"] });
  for (const origin of [own.origin, `https://127.0.0.1:${port}`, `https://inward.example:${port}`]) {
    const page = await site
      .visitor()
      .open(createOAuthClient(site, { client_id: `${origin}/client.json` }).authorizeUrl());
    assert.match(page.text, /must use https|must be on a public address/);
  }

  const client = await registerClient(site, {
    token_endpoint_auth_method: "private_key_jwt",
    jwks_uri: `${own.origin}/oauth/jwks.json`,
  });
  const { assertion } = await publishChatGptLike(own, { client_id: client.id });
  assert.equal((await client.exchange("any", await assertion(site.url))).error, "invalid_client");
  assert.deepEqual(own.requests, []);
});
