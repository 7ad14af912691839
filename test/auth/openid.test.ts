import assert from "node:assert/strict";
import { test } from "node:test";
import { authSchema } from "../../src/config/auth.ts";
import { createSigner, serveDocuments, startOpenIdProvider } from "../support/identity.ts";
import { registerClient } from "../support/oauth.ts";
import { PUBLIC_URL, startSite } from "../support/site.ts";
import { createVisitor } from "../support/visitor.ts";

const ACCOUNTS = {
  ada: { email: "ada@example.com", email_verified: true },
  u2: { email: "bob@example.com", email_verified: true },
  unverified: { email: "ada@example.com", email_verified: false },
  text: { email: "ada@example.com", email_verified: "true" },
  shared: { email: "team@example.com", email_verified: true },
  quoted: { email: "' OR id = 'ada", email_verified: true },
};

async function withProvider(t, changes = {}) {
  const provider = await startOpenIdProvider(t, `${PUBLIC_URL}/sign-in/callback`, ACCOUNTS);
  const site = await startSite(t, { auth: { openid: { ...provider, label: "Acme ID", ...changes } } });

  /** Goes as far as the provider's redirect back to us, and returns that URL. */
  async function callbackFor(user, visitor) {
    const { leftFor } = await (await visitor.open(`${site.url}/connections`)).submit("/sign-in/openid");
    const form = await createVisitor(fetch, provider.issuer).open(leftFor);
    const path = form.source.match(/\/login\/[\w-]+/)[0];
    return (await form.submit(path, { user })).leftFor.href;
  }
  const signIn = async (user, visitor = site.visitor()) => visitor.open(await callbackFor(user, visitor));
  return { site, callbackFor, signIn };
}

test("by default the provider's sub is the subject, who must be a member", async (t) => {
  const { signIn } = await withProvider(t);
  assert.match((await signIn("ada")).text, /Signed in as ada/);
  assert.match((await signIn("u2")).text, /no access to Acme Desk/);
  assert.match((await signIn("refused there")).text, /cancelled at Acme ID/);
});

test("SQL maps a claim from UserInfo to exactly one subject", async (t) => {
  const subjectQuery = "SELECT id AS Subject FROM emails WHERE address = :claim";
  const { site, signIn } = await withProvider(t, { claim: "email", subjectQuery });
  assert.match((await signIn("u2")).text, /Signed in as bob/);
  assert.deepEqual(await site.admin.people(), ["bob"]);
  for (const user of ["unverified", "shared", "quoted"]) assert.equal((await signIn(user)).status, 403, user);
  assert.match((await signIn("text")).text, /Signed in as ada@/);
  assert.match((await signIn("unverified")).text, /not verified your email/);
  site.host.down = true;
  assert.equal((await signIn("u2")).status, 503);
});

test("a callback works only in the browser that began it, and only once", async (t) => {
  const { site, callbackFor } = await withProvider(t);
  const [visitor, midway] = [site.visitor(), site.visitor()];
  const callback = await callbackFor("ada", visitor);
  await callbackFor("ada", midway);
  for (const other of [site.visitor(), midway]) assert.equal((await other.open(callback)).status, 400);
  const page = await visitor.open(callback);
  assert.match(page.text, /Signed in as ada/);
  assert.match((await visitor.open(callback)).text, /Signed in as ada/);
  await page.submit("/sign-out");
  assert.equal((await visitor.open(callback)).status, 400);
});

test("email_verified may be only in UserInfo, where it vouches for UserInfo's address", async (t) => {
  const { origin, documents } = await serveDocuments(t);
  const signer = await createSigner("RS256");
  const endpoints = { authorization_endpoint: "/go", token_endpoint: "/token", userinfo_endpoint: "/me" };
  const urls = Object.fromEntries(Object.entries(endpoints).map(([name, path]) => [name, origin + path]));
  documents.set("/.well-known/openid-configuration", { issuer: origin, ...urls });
  const subjectQuery = "SELECT id AS subject FROM emails WHERE address = :claim";
  const site = await startSite(t, {
    auth: { openid: { issuer: origin, clientId: "us", claim: "email", subjectQuery } },
  });

  for (const [userInfo, subject] of [
    [{ email: "ada@example.com", email_verified: true }, "ada"],
    [{ email: "bob@example.com", email_verified: true }, "bob"],
    [{ email: "ada@example.com" }, undefined],
  ]) {
    site.store.db.exec("DELETE FROM signIns");
    const visitor = site.visitor();
    const { leftFor } = await (await visitor.open(`${site.url}/connections`)).submit("/sign-in/openid");
    const { nonce, state } = Object.fromEntries(leftFor.searchParams);
    const iat = Math.floor(Date.now() / 1000);
    const id_token = await signer.sign({
      iss: origin,
      aud: "us",
      sub: "7",
      iat,
      exp: iat + 600,
      nonce,
      email: "ada@example.com",
    });
    documents
      .set("/token", { access_token: "a", token_type: "bearer", id_token })
      .set("/me", { sub: "7", ...userInfo });
    await visitor.open(`${site.url}/sign-in/callback?code=c&state=${state}`);
    assert.equal((await site.admin.people())[0], subject);
  }
});

test("unfinished sign-ins do not pile up in a browser's cookies", async (t) => {
  const { site, signIn } = await withProvider(t);
  const visitor = site.visitor();
  const page = await visitor.open((await registerClient(site)).authorizeUrl());
  for (let n = 0; n < 30; n++) await page.submit("/sign-in/openid");
  assert.ok([...visitor.cookies].join().length < 4200);
  assert.equal((await signIn("ada", visitor)).status, 200);
});

test("a wrong client secret is named in the log", async (t) => {
  const { site, signIn } = await withProvider(t, { clientSecret: "a wrong secret" });
  assert.equal((await signIn("ada")).status, 400);
  assert.match(JSON.stringify(site.log), /invalid_client/);
});

test("while the provider is down codes still work, and it is tried again", async (t) => {
  const { origin, documents } = await serveDocuments(t);
  const site = await startSite(t, { auth: { openid: { issuer: origin, clientId: "wakeline" } } });
  const page = await site.visitor().open(`${site.url}/connections`);
  assert.match((await page.submit("/sign-in/openid")).text, /did not accept/);
  await site.signIn("ada");
  documents.set("/.well-known/openid-configuration", {
    issuer: origin,
    authorization_endpoint: `${origin}/go`,
  });
  assert.equal((await page.submit("/sign-in/openid")).leftFor.pathname, "/go");
});

test("an empty client id turns the provider off, and otherwise the issuer must be a URL", async (t) => {
  const site = await startSite(t, { auth: { openid: { issuer: "", clientId: "", clientSecret: "" } } });
  assert.doesNotMatch((await site.visitor().open(`${site.url}/connections`)).text, /Sign in with/);
  const { error } = authSchema.safeParse({ openid: { issuer: "id.example", clientId: "wakeline" } });
  assert.deepEqual(error.issues[0].path, ["openid", "issuer"]);
});
