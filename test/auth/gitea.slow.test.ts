import assert from "node:assert/strict";
import { test } from "node:test";
import { DAY } from "../../src/runtime/clock.ts";
import { callTool } from "../support/app-api.ts";
import { ADMIN, PASSWORD, startGitea, withoutGitea } from "../support/apps/gitea.ts";
import { PUBLIC_URL, startApiSite, startSite } from "../support/site.ts";
import { createVisitor } from "../support/visitor.ts";

test("Gitea signs in its own users by id, and as the app gives a token that is renewed", {
  skip: withoutGitea,
}, async (t) => {
  const gitea = await startGitea();
  t.after(() => gitea.stop());
  const app = await gitea.api(ADMIN, "POST", "/user/applications/oauth2", {
    name: "Wakeline",
    redirect_uris: [`${PUBLIC_URL}/sign-in/callback`],
    confidential_client: true,
  });
  const openid = { issuer: `${gitea.url}/`, clientId: app.client_id, clientSecret: app.client_secret };
  const there = createVisitor(fetch, gitea.url);
  const post = (path, fields) =>
    there.open(gitea.url + path, { method: "POST", body: new URLSearchParams(fields) });
  await post("/user/login", { user_name: ADMIN, password: PASSWORD });
  async function signIn(site) {
    const here = site.visitor();
    const { leftFor } = await (await here.open(`${site.url}/connections`)).submit("/sign-in/openid");
    const asked = await there.open(leftFor);
    const hidden = Array.from(asked.source.matchAll(/type="hidden" name="(\w+)" value="(.*?)"/g), (match) =>
      match.slice(1),
    );
    const granted = asked.leftFor
      ? asked
      : await post("/login/oauth/grant", [...hidden, ["granted", "true"]]);
    return (await here.open(granted.leftFor.href)).text;
  }

  const plain = await startSite(t, { auth: { openid } });
  plain.host.members.add("1");
  assert.match(await signIn(plain), /Signed in as admin/);

  const site = await startApiSite(t, {
    auth: { openid: { ...openid, isApp: true } },
    edit({ api, tools }) {
      const whoami = { get: "/user", subject: "id", name: "login" };
      Object.assign(api, {
        url: `${gitea.url}/api/v1`,
        headers: { Authorization: "Bearer {token}" },
        whoami,
      });
      tools.get_me.get = "/user";
    },
  });
  assert.match(await signIn(site), /Linked as admin/);
  const sentTo = t.mock.method(globalThis, "fetch").mock;
  site.clock.jump(DAY);
  const whoIsIt = async () =>
    (await callTool(site.mcp(site.wakeline().createKey("1")), "get_me")).content[0].text;
  assert.match(await whoIsIt(), /"login":"admin"/);
  // The renewed token was stored, so a restart needs no other.
  await site.restart();
  assert.match(await whoIsIt(), /"login":"admin"/);
  const renewals = sentTo.calls.filter(({ arguments: [address] }) => `${address}`.endsWith("/access_token"));
  assert.equal(renewals.length, 1);
});
