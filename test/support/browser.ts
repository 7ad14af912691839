import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import { findProgram, skipWithout } from "./programs.ts";

const executablePath = findProgram("chromium");

export const withoutBrowser = skipWithout({ chromium: executablePath });

let shared: ReturnType<typeof chromium.launch> | undefined;
let closing: NodeJS.Timeout | undefined;

/**
 * A page in headless Chromium with cookies of its own, closed when the test ends. It fails the test if it breaks our
 * CSP. Tests that follow each other closely share the browser.
 */
export async function openPage(t, options = {}) {
  assert.ok(executablePath, "chromium is not on PATH");
  clearTimeout(closing);
  shared ??= chromium.launch({ executablePath });
  const browser = await shared;
  const context = await browser.newContext(options);
  const page = await context.newPage();
  const violations = [];
  page.on(
    "console",
    (message) => /Content.Security.Policy/i.test(message.text()) && violations.push(message.text()),
  );
  page.setDefaultTimeout(60_000);
  t.after(async () => {
    await context.close();
    clearTimeout(closing);
    closing = setTimeout(() => {
      shared = undefined;
      void browser.close();
    }, 2000);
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
