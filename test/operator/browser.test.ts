import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { PAGES } from "../../src/web/admin/address.ts";
import { openPage, withoutBrowser } from "../support/browser.ts";
import { createHost, OPENED, openDesk } from "../support/desk.ts";
import { adminKey } from "./rig.ts";

const LONG = "customer_support.ticket.escalated_to_the_second_line_of_support";

const SMALL_TARGETS = `[...document.querySelectorAll("a, button, summary, select")]
  .filter((target) => target.checkVisibility() && target.getBoundingClientRect().height < 40)
  .map((target) => target.textContent)`;

/** Words of ordinary length that lie on two lines. JSON and ids have no words. */
const BROKEN_WORDS = `[...document.querySelectorAll("td *:not(code, .id), th")].flatMap((element) =>
  [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE).flatMap((node) =>
    [...node.data.matchAll(/\\b[a-z]{2,16}\\b/gi)].flatMap(({ 0: word, index }) => {
      const range = new Range();
      range.setStart(node, index);
      range.setEnd(node, index + word.length);
      return range.getClientRects().length > 1 ? [word] : [];
    })))`;

test("an operator signs in on a phone, reads every page, and acts", { skip: withoutBrowser }, async (t) => {
  const server = createServer((request, response) => desk.wakeline.nodeHandler(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const publicUrl = `http://127.0.0.1:${server.address().port}`;
  const events = { [LONG]: createHost().source.events[OPENED] };
  const desk = await openDesk(t, { publicUrl, events });
  const { key } = await adminKey(desk);
  await desk.subscribe(desk.as("ada"));
  await desk.emit("red", { title: "W".repeat(300) });
  await desk.subscribe(desk.as("ada"), { name: LONG, path: "/long" });
  await desk.wakeline.emit(LONG, { id: "2", team: "red" });
  await desk.outcomes(2);

  const page = await openPage(t, { viewport: { width: 360, height: 740 } });
  const go = (name) => page.getByRole("link", { name, exact: true }).click();
  const press = (name) => page.getByRole("button", { name }).first().click();
  const see = (text) => page.getByText(text).first().waitFor();
  await page.goto(`${publicUrl}/admin`);
  await page.getByLabel("Admin key").fill(key);
  await press("Sign in");
  await see("Everything works");
  for (const title of Object.values(PAGES).reverse()) {
    await go(title);
    await page.locator("[aria-current]", { hasText: title }).waitFor();
    for (const width of [1200, 900, 640, 360]) {
      await page.setViewportSize({ width, height: 740 });
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, title);
      assert.deepEqual(await page.evaluate(SMALL_TARGETS), [], `${title} at ${width}`);
      assert.deepEqual(await page.evaluate(BROKEN_WORDS), [], `${title} at ${width}`);
    }
  }

  await go("Why");
  await page.getByLabel("User id").fill("ada");
  await press("Find out");
  await see("ticket.opened, webhook to");
  await go("Deliveries");
  await press("Redeliver");
  await go("Subscriptions");
  await press("Send test");
  await desk.receiver.waitForEvents(4);

  await go("Connections");
  await page.getByText("Revoke…").first().click();
  await press("Yes, revoke");
  await see("The connection was ended");
  await go("People");
  await page.getByLabel("User id in").fill("ben");
  await press("Make a sign-in code");
  await see(/^(\w{5}-){3}\w{5}$/);
  await page.reload();
  await see("They have 1 unused code.");
  await page.getByText("Offboard…").click();
  await press("Yes, offboard");
  await see("They have no way in.");
  await press("Sign out");
  await see("Admin key");
});
