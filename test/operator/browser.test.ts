import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { PAGES } from "../../src/web/admin/frame.ts";
import { openPage, withoutBrowser } from "../support/browser.ts";
import { openDesk } from "../support/desk.ts";
import { adminKey } from "./rig.ts";

test("an operator signs in on a phone, reads every page, and acts", { skip: withoutBrowser }, async (t) => {
  const server = createServer((request, response) => desk.wakeline.nodeHandler(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const publicUrl = `http://127.0.0.1:${server.address().port}`;
  const desk = await openDesk(t, { publicUrl });
  const { key } = await adminKey(desk);
  await desk.subscribe(desk.as("ada"));
  await desk.emit("red", { title: "W".repeat(300) });
  await desk.outcomes(1);

  const page = await openPage(t, { viewport: { width: 360, height: 740 } });
  const go = (name) => page.getByRole("link", { name, exact: true }).click();
  const press = (name) => page.getByRole("button", { name }).first().click();
  const see = (text) => page.getByText(text).first().waitFor();
  await page.goto(`${publicUrl}/admin`);
  await page.getByLabel("Admin key").fill(key);
  await press("Sign in");
  await see("1 delivered");
  for (const title of Object.values(PAGES).reverse()) {
    await go(title);
    await page.locator("[aria-current]", { hasText: title }).waitFor();
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, title);
  }

  await go("Why");
  await page.getByLabel("User id").fill("ada");
  await press("Find out");
  await see("No link is broken");
  await go("Deliveries");
  await press("Redeliver");
  await go("Subscriptions");
  await press("Send test");
  await desk.receiver.waitForEvents(3);

  await go("Connections");
  await page.getByText("Revoke…").first().click();
  await press("Yes, revoke it");
  await see("The connection was ended");
  await page.getByLabel("User id").fill("ben");
  await press("Make a sign-in code");
  await see(/^(\w{5}-){3}\w{5}$/);
  await press("Sign out");
  await see("Admin key");
});
