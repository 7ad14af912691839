import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { build } from "esbuild";
import express from "express";
import { listen } from "../support/identity.ts";
import { registerClient } from "../support/oauth.ts";
import { startSite } from "../support/site.ts";
import { createVisitor } from "../support/visitor.ts";

// This file must not import oidc-provider, and this test must come first: its warnings are printed only once.
test("a whole OAuth life prints nothing, on any Node", async (t) => {
  const printers = ["log", "info", "warn", "error"].map((name) => t.mock.method(console, name));
  const site = await startSite(t);
  const client = await registerClient(site);
  const visitor = await site.signIn("ada");
  await visitor.open(client.authorizeUrl({ redirect_uri: "https://other.example/" }));
  const tokens = await client.connect(visitor, { request: { scope: "openid" } });
  await client.revoke((await client.refresh(tokens.refresh_token)).refresh_token);
  assert.equal((await client.refresh(tokens.refresh_token)).error, "invalid_grant");
  assert.deepEqual(
    printers.flatMap(({ mock }) => mock.calls.map((call) => call.arguments)),
    [],
  );
});

test("two instances in one process share no client, token or sign-in", async (t) => {
  const [one, two] = [await startSite(t), await startSite(t)];
  const client = await registerClient(one);
  const { access_token } = await client.connect(await one.signIn("ada"));
  assert.equal((await two.rpc(access_token, "events/list")).status, 401);
  assert.equal((await two.visitor().open(client.authorizeUrl())).status, 400);
  await (await registerClient(two)).connect(await two.signIn("bob"));
  assert.equal((await one.rpc(access_token, "events/list")).status, 200);
});

test("disconnect ends a subject's grants, sign-ins and codes", async (t) => {
  const site = await startSite(t);
  const [visitor, code] = [await site.signIn("ada"), site.invite("ada")];
  const { access_token } = await (await registerClient(site)).connect(visitor);
  site.disconnect("ada");
  assert.equal((await site.rpc(access_token, "events/list")).status, 401);
  assert.equal(
    (await (await visitor.open(`${site.url}/connections`)).submit("/sign-in", { code })).status,
    400,
  );
});

test("it works mounted under a prefix in Express", async (t) => {
  const app = express();
  const url = `${await listen(t, createServer(app))}/events`;
  const site = await startSite(t, { publicUrl: url });
  app.use("/events", site.nodeHandler);

  const client = await registerClient({ url, send: fetch });
  const visitor = createVisitor(fetch, url);
  await (await visitor.open(client.authorizeUrl())).submit("/sign-in", { code: site.invite("ada") });
  const { access_token } = await client.refresh((await client.connect(visitor)).refresh_token);
  assert.equal((await site.rpc(access_token, "events/list")).status, 200);
});

test("the OAuth libraries are not among what is loaded at start", async () => {
  const options = { bundle: true, packages: "external", format: "esm", write: false, metafile: true };
  const { inputs } = (await build({ ...options, entryPoints: ["src/cli/main.ts"] })).metafile;
  const loaded = new Set(["src/cli/main.ts", "src/cli/serve.ts"]);
  for (const file of loaded) {
    for (const { path, kind } of inputs[file]?.imports ?? []) if (kind !== "dynamic-import") loaded.add(path);
  }
  assert.ok(loaded.has("src/auth/oauth/tokens.ts"));
  assert.deepEqual(
    [...loaded].filter((path) => /^(oidc-provider|jose|openid-client)/.test(path)),
    [],
  );
});

test("a token that we issued is never put to the host's own check", async (t) => {
  const site = await startSite(t, { authenticate: () => ({ subject: "bob" }) });
  const client = await registerClient(site);
  const { access_token } = await client.connect(await site.signIn("ada"), { choice: { tool: "get_ticket" } });
  assert.deepEqual(await site.eventsOf(access_token), ["ticket.created"]);
});
