import assert from "node:assert/strict";
import { test } from "node:test";
import { authSchema } from "../../src/config/auth.ts";
import { ADMIN, PASSWORD, startGitea, withoutGitea } from "../support/gitea.ts";
import { serveDocuments, startOpenIdProvider } from "../support/identity.ts";
import { PUBLIC_URL, startSite } from "../support/site.ts";
import { createVisitor } from "../support/visitor.ts";

const ACCOUNTS = {
  ada: { email: "ada@example.com", email_verified: true },
  u2: { email: "bob@example.com", email_verified: true },
  unverified: { email: "ada@example.com", email_verified: false },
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
  assert.match((await signIn("refused there")).text, /Acme ID did not sign you in/);
});

test("SQL maps a claim from UserInfo to exactly one subject", async (t) => {
  const subjectQuery = "SELECT id AS Subject FROM emails WHERE address = :claim";
  const { site, signIn } = await withProvider(t, { claim: "email", subjectQuery });
  assert.match((await signIn("u2")).text, /Signed in as bob/);
  for (const user of ["unverified", "shared", "quoted"]) assert.equal((await signIn(user)).status, 403, user);
  site.host.down = true;
  assert.equal((await signIn("u2")).status, 503);
});

test("a callback works only in the browser that began it, and only once", async (t) => {
  const { site, callbackFor } = await withProvider(t);
  const [visitor, midway] = [site.visitor(), site.visitor()];
  const callback = await callbackFor("ada", visitor);
  await callbackFor("ada", midway);
  for (const other of [site.visitor(), midway]) assert.equal((await other.open(callback)).status, 400);
  assert.equal((await visitor.open(callback)).status, 200);
  assert.equal((await visitor.open(callback)).status, 400);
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
  assert.match((await page.submit("/sign-in/openid")).text, /did not sign you in/);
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

test("Gitea signs in its own users, by id", { skip: withoutGitea }, async (t) => {
  const gitea = await startGitea();
  t.after(() => gitea.stop());
  const app = await gitea.api(ADMIN, "POST", "/user/applications/oauth2", {
    name: "Wakeline",
    redirect_uris: [`${PUBLIC_URL}/sign-in/callback`],
    confidential_client: true,
  });
  const openid = { issuer: `${gitea.url}/`, clientId: app.client_id, clientSecret: app.client_secret };
  const site = await startSite(t, { auth: { openid } });
  site.host.members.add("1");

  const [here, there] = [site.visitor(), createVisitor(fetch, gitea.url)];
  const { leftFor } = await (await here.open(`${site.url}/connections`)).submit("/sign-in/openid");
  const post = (path, fields) =>
    there.open(gitea.url + path, { method: "POST", body: new URLSearchParams(fields) });
  await post("/user/login", { user_name: ADMIN, password: PASSWORD });
  const { source } = await there.open(leftFor);
  const hidden = Array.from(source.matchAll(/type="hidden" name="(\w+)" value="(.*?)"/g), (match) =>
    match.slice(1),
  );
  const granted = await post("/login/oauth/grant", [...hidden, ["granted", "true"]]);
  assert.match((await here.open(granted.leftFor.href)).text, /Signed in as 1/);
});
