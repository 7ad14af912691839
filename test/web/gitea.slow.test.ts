// Linking through a real Gitea, in Chromium.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ADMIN, PASSWORD, startGitea, withoutGitea } from "../support/apps/gitea.ts";
import { withoutBrowser as skip } from "../support/browser.ts";
import { serveSite, startApiSite } from "../support/site.ts";
import { onPhone } from "./phone.ts";

test("Link with Gitea takes no other person's session there, and leads on to one's own", {
  skip: skip || withoutGitea,
}, async (t) => {
  const gitea = await startGitea();
  t.after(gitea.stop);
  assert.equal(await gitea.addUser("bob"), 2);
  const optionsFor = async (url) => {
    const client = await gitea.api(ADMIN, "POST", "/user/applications/oauth2", {
      name: "Wakeline",
      redirect_uris: [`${url}/sign-in/callback`],
      confidential_client: true,
    });
    const openid = {
      issuer: `${gitea.url}/`,
      clientId: client.client_id,
      clientSecret: client.client_secret,
    };
    const whoami = { get: "/user", subject: "id", name: "login" };
    const there = { url: `${gitea.url}/api/v1`, headers: { Authorization: "Bearer {token}" }, whoami };
    return {
      auth: { openid: { ...openid, isApp: true, label: "Gitea" } },
      edit: ({ api }) => Object.assign(api, there),
    };
  };
  const site = await serveSite(t, optionsFor, startApiSite);
  const { page, press, see, typeToken } = await onPhone(t, site, null);
  async function atGitea(user) {
    await page.locator("#user_name").fill(user);
    await page.locator("#password").fill(PASSWORD);
    await press("Sign In");
    await press("Authorize Application");
  }
  await typeToken(await gitea.tokenFor("bob", ["read:issue"]));
  await see("too few permissions");
  await page.getByLabel("Sign-in code").fill(site.invite("2"));
  await press("Continue");
  await press("Link with Gitea");
  await atGitea(ADMIN);
  await see("signed in to Gitea as someone other than Bob. Nothing was linked");
  await see("Signed in as Bob");
  assert.deepEqual(await site.admin.people({ state: "linked" }), []);

  const [tab] = await Promise.all([
    page.waitForEvent("popup"),
    page.getByRole("link", { name: "open Gitea" }).click(),
  ]);
  await tab.setViewportSize({ width: 1200, height: 800 });
  // Gitea's menu works only once its scripts have run.
  await tab.waitForURL(`${gitea.url}/`, { waitUntil: "load" });
  await tab.getByText("Sign Out").dispatchEvent("click");
  await tab.getByRole("link", { name: "Sign In" }).waitFor();
  await press("Use another Gitea account");
  await atGitea("bob");
  await see("Your token is linked");
  await see("Linked as bob");
});
