import assert from "node:assert/strict";
import { test } from "node:test";
import { createLocalJWKSet, jwtVerify } from "jose";
import { MINUTE } from "../../../src/runtime/clock.ts";
import { REDIRECT_URI, registerClient } from "../../support/oauth.ts";
import { startSite } from "../../support/site.ts";
import { connectionsShown } from "../../web/shown.ts";

test("a 401 leads to metadata with all that ChatGPT needs", async (t) => {
  const site = await startSite(t);
  const { status, challenge } = await site.rpc(undefined, "events/list");
  assert.equal(status, 401);
  assert.match(challenge, /scope="mcp"/);
  assert.doesNotMatch(challenge, /error=/);
  assert.match((await site.rpc("nonsense", "events/list")).challenge, /error="invalid_token"/);

  const resource = await (await site.send(challenge.match(/resource_metadata="(.+?)"/)[1])).json();
  assert.equal(resource.resource, `${site.url}/mcp`);
  const [issuer] = resource.authorization_servers;
  const server = await (await site.send(`${issuer}/.well-known/oauth-authorization-server`)).json();
  assert.equal(server.issuer, issuer);
  assert.deepEqual(server.code_challenge_methods_supported, ["S256"]);
  assert.deepEqual(server.scopes_supported, ["mcp", "offline_access"]);
  assert.ok(
    server.authorization_response_iss_parameter_supported && server.client_id_metadata_document_supported,
  );
});

test("consent gives a code with state and iss, and its token opens tools that declare the scope", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site);
  const signIn = await site.visitor().open(client.authorizeUrl());
  assert.match(signIn.text, /Sign in to connect Helper to Acme Desk/);
  const consent = await signIn.submit("/sign-in", { code: site.invite("ada") });
  assert.match(consent.text, /sent back to assistant\.example/);
  assert.match(consent.text, /A ticket.*A ticket is opened.*An invoice.*An invoice is paid/);
  assert.doesNotMatch(consent.text, /get_ticket|ticket\.created/);

  const { leftFor } = await consent.submit("/oauth/consent", { decision: "allow" });
  const { code, ...rest } = Object.fromEntries(leftFor.searchParams);
  assert.equal(leftFor.origin + leftFor.pathname, REDIRECT_URI);
  assert.deepEqual(rest, { state: "the state", iss: site.url });

  const tokens = await client.exchange(code);
  assert.deepEqual(tokens.scope.split(" ").sort(), ["mcp", "offline_access"]);
  assert.equal(tokens.expires_in, 3600);
  const { tools } = (await site.rpc(tokens.access_token, "tools/list")).result;
  assert.ok(tools.length > 0);
  for (const tool of tools) assert.deepEqual(tool.securitySchemes, [{ type: "oauth2", scopes: ["mcp"] }]);
});

test("an unticked tool cannot be called, and its events are not offered", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site);
  const choice = { tool: ["get_ticket", "get_payroll", "made_up"] };
  const { access_token } = await client.connect(await site.signIn("ada"), { choice });

  assert.deepEqual((await connectionsShown(site, await site.signIn("ada")))[0].reads, ["Get ticket"]);
  assert.deepEqual(await site.eventsOf(access_token), ["ticket.created"]);
  const call = (name) => site.rpc(access_token, "tools/call", { name, arguments: {} });
  assert.match(JSON.stringify(await call("get_ticket")), /A ticket/);
  assert.doesNotMatch(JSON.stringify(await call("get_invoice")), /An invoice/);
});

test("allowing nothing asks again, and cancelling tells the client", async (t) => {
  const site = await startSite(t);
  const consent = await (await site.signIn("ada")).open((await registerClient(site)).authorizeUrl());
  const again = await consent.submit("/oauth/consent", { decision: "allow", tool: [] });
  assert.match(again.text, /Tick at least one/);

  const { searchParams } = (await again.submit("/oauth/consent", { decision: "deny" })).leftFor;
  assert.deepEqual(
    ["error", "state", "iss"].map((name) => searchParams.get(name)),
    ["access_denied", "the state", site.url],
  );
  assert.deepEqual(await connectionsShown(site, await site.signIn("ada")), []);
});

test("a bad request goes back to the client with the error that the RFC names", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site);
  const visitor = await site.signIn("ada");
  for (const [changes, error] of [
    [{ code_challenge: undefined, code_challenge_method: undefined }, "invalid_request"],
    [{ code_challenge_method: "plain" }, "invalid_request"],
    [{ resource: "https://other.example/mcp" }, "invalid_target"],
    [{ response_type: "unheard_of" }, "unsupported_response_type"],
    [{ prompt: "none" }, "login_required"],
  ]) {
    const { leftFor } = await visitor.open(client.authorizeUrl(changes));
    assert.deepEqual([leftFor.searchParams.get("error"), leftFor.searchParams.get("iss")], [error, site.url]);
  }
});

test("for someone who is not signed in, a bad request leads nowhere until they choose to go", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site);
  for (const changes of [
    { code_challenge_method: "plain" },
    { prompt: "none" },
    { response_type: "token" },
  ]) {
    const page = await site.visitor().open(client.authorizeUrl(changes));
    assert.deepEqual([page.status, page.leftFor], [400, undefined]);
    assert.match(page.text, /cannot be connected.*[a-z]+_[a-z]+: .*return to assistant\.example/);
    assert.match((await page.submit("/oauth/consent")).leftFor.href, /^https:..assistant\.example.*error=/);
  }
});

test("an unknown client or address gets a page, never a redirect", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site);
  const visitor = await site.signIn("ada");
  for (const changes of [
    { redirect_uri: "https://other.example/callback" },
    { redirect_uri: `${REDIRECT_URI}/more` },
    { redirect_uri: "https://other.example/callback", response_type: "token" },
    { client_id: "nobody" },
    { client_id: "a.b.c" },
    { client_id: undefined },
  ]) {
    const page = await visitor.open(client.authorizeUrl(changes));
    assert.deepEqual([page.status, page.leftFor], [400, undefined]);
    assert.match(page.text, /Go back to the app/);
  }

  const consent = await visitor.open(client.authorizeUrl());
  const request = new URL(client.authorizeUrl({ redirect_uri: "https://other.example/" })).search.slice(1);
  for (const decision of ["allow", "deny"]) {
    assert.equal((await consent.submit("/oauth/consent", { decision, request })).status, 400);
  }
});

test("clients that leave out or respell scope and resource still connect", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site, { grant_types: ["authorization_code"], scope: "read" });
  const visitor = await site.signIn("ada");
  for (const request of [
    { scope: undefined, resource: undefined },
    { scope: "read write", resource: "HTTPS://EVENTS.example/mcp/" },
    { resource: site.url, prompt: "login" },
    { nonce: "once", max_age: "0", acr_values: "high" },
  ]) {
    const first = await client.exchange(await client.obtainCode(visitor, { request }), {
      resource: request.resource,
    });
    const { access_token } = await client.refresh(first.refresh_token, request);
    assert.equal((await site.rpc(access_token, "events/list")).status, 200);
  }
});

test("a client that asks for openid gets an ID token, which still verifies after a restart", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site);
  const request = { scope: "openid email", nonce: "once" };
  const { id_token } = await client.connect(await site.signIn("ada"), { request });
  await site.restart();
  const keys = createLocalJWKSet(await (await site.send(`${site.url}/oauth/jwks`)).json());
  const { payload } = await jwtVerify(id_token, keys, { issuer: site.url, audience: client.id });
  assert.deepEqual([payload.sub, payload.nonce], ["ada", "once"]);
});

test("a code needs its verifier, client, address and resource, within five minutes", async (t) => {
  const site = await startSite(t);
  const [client, other] = [await registerClient(site), await registerClient(site)];
  const code = await client.obtainCode(await site.signIn("ada"));
  for (const [changes, error] of [
    [{ code_verifier: "x".repeat(43) }, "invalid_grant"],
    [{ code_verifier: undefined }, "invalid_grant"],
    [{ client_id: other.id }, "invalid_grant"],
    [{ client_id: "nobody" }, "invalid_client"],
    [{ redirect_uri: "https://other.example/" }, "invalid_grant"],
    [{ grant_type: "password" }, "unsupported_grant_type"],
    [{ code: "x".repeat(40_000) }, "invalid_request"],
  ]) {
    assert.equal((await client.exchange(code, changes)).error, error, Object.keys(changes).join());
  }
  site.clock.jump(5 * MINUTE);
  assert.equal((await client.exchange(code)).error, "invalid_grant");

  const fresh = await client.obtainCode(await site.signIn("ada"));
  assert.equal(
    (await client.exchange(fresh, { resource: "https://other.example/mcp" })).error,
    "invalid_target",
  );
});

test("a code works once, and its replay ends the connection", async (t) => {
  const site = await startSite(t);
  const client = await registerClient(site);
  const code = await client.obtainCode(await site.signIn("ada"));
  const answers = await Promise.all([1, 2, 3].map(() => client.exchange(code)));
  assert.ok(answers.filter(({ status }) => status === 200).length <= 1);

  const second = await client.obtainCode(await site.signIn("ada"));
  const { access_token } = await client.exchange(second);
  assert.equal((await site.rpc(access_token, "events/list")).status, 200);
  assert.equal((await client.exchange(second)).error, "invalid_grant");
  assert.equal((await site.rpc(access_token, "events/list")).status, 401);
});

test("with oauth off, nothing of it is advertised or served", async (t) => {
  const site = await startSite(t, { auth: { oauth: false } });
  assert.doesNotMatch((await site.rpc(undefined, "events/list")).challenge, /resource_metadata/);
  for (const path of [
    "/.well-known/oauth-protected-resource",
    "/.well-known/openid-configuration",
    "/oauth/authorize",
  ]) {
    assert.equal((await site.send(site.url + path)).status, 404);
  }
});
