import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { SECOND } from "../../runtime/clock.ts";
import { serveLocally } from "../common/loopback.ts";
import { advise } from "../common/output.ts";

const SECOND_CLICK_MS = 5 * SECOND;

const OPENERS: Record<string, string[]> = {
  darwin: ["open"],
  win32: ["rundll32", "url.dll,FileProtocolHandler"],
};

/** Prints the address, and opens it for a person at a terminal. */
export function showInBrowser(url: URL): void {
  // The server chose this address, and the system's opener would start a program for one with another scheme.
  if (!/^https?:$/.test(url.protocol)) throw new Error("the server's sign-in page is not a web address");
  advise(`Sign in here:\n\n  ${url.href}\n`);
  if (!process.stderr.isTTY) return;
  const [opener = "xdg-open", ...flags] = OPENERS[process.platform] ?? [];
  spawn(opener, [...flags, url.href], { stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}

/**
 * Listens on loopback for the browser to come back with `state`. A double click comes back twice, and the browser shows
 * only the second answer. So every return is told how the first one ended, also for a while afterwards.
 */
export async function awaitRedirect(
  state: string,
  signIn: (redirectUrl: string, redirected: Promise<URLSearchParams>) => Promise<void>,
): Promise<void> {
  const browser = new EventEmitter();
  const server = await serveLocally(async (request, response) => {
    const query = new URLSearchParams(request.url?.split("?")[1]);
    if (query.get("state") !== state) return void response.writeHead(404).end();
    browser.emit("back", query);
    response.writeHead(200, { "content-type": "text/plain", connection: "close" }).end(await words);
  });
  const redirected = once(browser, "back").then(([query]) => query);
  const signingIn = signIn(`${server.url}/callback`, redirected);
  const words = signingIn.then(
    () => "You are signed in. You can close this tab.",
    () => "Signing in did not work. The terminal says why.",
  );
  await words;
  // The timer keeps the process alive for a second click, which `--once` and `--headers` would not wait for.
  const closing = sleep(SECOND_CLICK_MS).then(server.close);
  await signingIn.catch((error) => closing.then(() => Promise.reject(error)));
}
