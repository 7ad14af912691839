import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { callTool, TOKENS, textOf } from "../support/app-api.ts";
import { openPage, withoutBrowser as skip } from "../support/browser.ts";
import { listen } from "../support/identity.ts";
import { registerClient } from "../support/oauth.ts";
import { serveSite, startApiSite } from "../support/site.ts";

test("on a phone, twenty tools that write are one choice, and each can differ from it", {
  skip,
}, async (t) => {
  const edit = ({ tools }) => {
    tools.get_ticket.description = "Read a ticket. Pass these fields as the event has them";
    for (let n = 1; n < 20; n++) tools[`change_${n}`] = { ...tools.add_note, title: `Change number ${n}` };
  };
  const site = await serveSite(t, async () => ({ edit }), startApiSite);
  site.db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0)");
  const back = `${await listen(
    t,
    createServer((_, response) => response.end("Back")),
  )}/callback`;
  const client = await registerClient(site, { redirect_uris: [back] });
  const page = await openPage(t, { viewport: { width: 360, height: 740 } });
  await page.goto(client.authorizeUrl());
  await page.locator("input[name=token]").fill(TOKENS[1]);
  await page.keyboard.press("Enter");

  assert.ok(await page.getByRole("radio", { name: "Off" }).isChecked());
  assert.doesNotMatch(await page.content(), /Pass these fields/);
  const { scrollWidth, scrollHeight } = await page.evaluate(() => ({
    scrollWidth: document.documentElement.scrollWidth,
    scrollHeight: document.documentElement.scrollHeight,
  }));
  assert.ok(scrollWidth === 360 && scrollHeight < 2 * 740, `${scrollWidth} × ${scrollHeight}`);
  await page.getByRole("radio", { name: "Ask me first" }).check();
  await page.getByText("Choose for each of the 20 changes").click();
  await page.getByLabel("Change number 2").selectOption("Allowed");
  await page.getByLabel("Change number 3").selectOption("Off");
  await page.getByRole("button", { name: "Allow", exact: true }).click();
  await page.getByText("Back", { exact: true }).waitFor();
  const agent = site.mcp((await client.exchange(new URL(page.url()).searchParams.get("code"))).access_token);

  const stateOf = (n) =>
    callTool(agent, `change_${n}`, { id: 1, text: "Hello" }).then(
      (result) => (/Waiting for approval/.test(textOf(result)) ? "asks" : textOf(result)),
      ({ message }) => /not allowed to act/.test(message) && "off",
    );
  const states = () => Promise.all([1, 2, 3].map(stateOf));
  const DONE = '{"done":true,"status":204}';
  assert.deepEqual(await states(), ["asks", DONE, "off"]);

  async function change(choose) {
    await page.goto(`${site.url}/connections`);
    await page.getByRole("link", { name: "Change", exact: true }).click();
    await choose();
    await page.getByRole("button", { name: "Save" }).click();
    await page.getByRole("heading", { name: "Your connections" }).waitFor();
  }
  await change(() => {});
  assert.deepEqual(await states(), ["asks", DONE, "off"]);
  await change(() => page.getByRole("radio", { name: "Allowed" }).check());
  assert.deepEqual(await states(), [DONE, DONE, "off"]);
  // The call that had waited went with its repeat, so that approving it cannot do it again.
  assert.doesNotMatch(await (await page.reload()).text(), /Waiting for your approval/);
});
