import assert from "node:assert/strict";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { findProgram, skipWithout } from "./programs.ts";

const executablePath = findProgram("chromium");

export const withoutBrowser = skipWithout({ chromium: executablePath });

/** For a file of many browser tests: they then share one Chromium, each with cookies of its own. */
export function shareBrowser() {
  let shared: ReturnType<typeof launch> | undefined;
  after(async () => (await shared)?.close());
  return async (t, options = {}) => {
    shared ??= launch();
    const context = await (await shared).newContext(options);
    return pageIn(t, context, context);
  };
}

/** A page in a new headless Chromium, closed when the test ends. It fails the test if it breaks our CSP. */
export async function openPage(t, options = {}) {
  const browser = await launch();
  return pageIn(t, await browser.newContext(options), browser);
}

function launch() {
  assert.ok(executablePath, "chromium is not on PATH");
  return chromium.launch({ executablePath });
}

async function pageIn(t, context, toClose) {
  const page = await context.newPage();
  const violations = [];
  page.on(
    "console",
    (message) => /Content.Security.Policy/i.test(message.text()) && violations.push(message.text()),
  );
  page.setDefaultTimeout(60_000);
  t.after(async () => {
    await toClose.close();
    assert.deepEqual(violations, []);
  });
  return page;
}

/** Every answer then takes this long, though the server gets each request at once. */
export async function slowDown(page, latency = 200) {
  const session = await page.context().newCDPSession(page);
  await session.send("Network.enable");
  await session.send("Network.emulateNetworkConditions", {
    offline: false,
    latency,
    downloadThroughput: -1,
    uploadThroughput: -1,
  });
}

/** Two clicks 120 ms apart, timed in the page, since the test's own commands wait for a navigation. */
export function clickTwice(button) {
  return button.evaluate((element) => {
    element.click();
    setTimeout(() => element.click(), 120);
  });
}
