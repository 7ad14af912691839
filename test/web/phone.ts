import { TOKENS } from "../support/app-api.ts";
import { openPage } from "../support/browser.ts";
import { handsOn } from "../support/teams.ts";

/** Opens /connections on a small screen, and signs in with `token` unless that is null. */
export async function onPhone(t, site, token = TOKENS[1]) {
  const page = await openPage(t, { viewport: { width: 360, height: 640 } });
  const hands = handsOn(page);
  await page.goto(`${site.url}/connections`);
  const typeToken = async (text, button = "Sign in with token") => {
    await page.getByLabel("Your own token").fill(text);
    await Promise.all([page.waitForNavigation(), hands.press(button)]);
  };
  if (token) await typeToken(token);
  return { page, typeToken, ...hands };
}
