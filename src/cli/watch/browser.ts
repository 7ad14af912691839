import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { advise } from "../common/output.ts";

const OPENERS: Record<string, string[]> = {
  darwin: ["open"],
  win32: ["rundll32", "url.dll,FileProtocolHandler"],
};

/** Prints the address, and opens it for a person at a terminal. */
export function showInBrowser(url: URL): void {
  // The server chose it, and an opener would also start programs.
  if (!/^https?:$/.test(url.protocol)) throw new Error("the server's sign-in page is not a web address");
  advise(`Sign in here:\n\n  ${url.href}\n`);
  if (!process.stderr.isTTY) return;
  const [opener = "xdg-open", ...flags] = OPENERS[process.platform] ?? [];
  spawn(opener, [...flags, url.href], { stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}

/** Listens on loopback, for as long as `signIn` runs, for the browser to come back with `state`. */
export async function awaitRedirect(
  state: string,
  signIn: (redirectUrl: string, redirected: Promise<URLSearchParams>) => Promise<void>,
): Promise<void> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  let page: ServerResponse | undefined;
  const redirected = new Promise<URLSearchParams>((resolve) =>
    server.on("request", (request, response) => {
      const query = new URLSearchParams(request.url?.split("?")[1]);
      if (page || query.get("state") !== state) return void response.writeHead(404).end();
      page = response.writeHead(200, { "content-type": "text/plain", connection: "close" });
      resolve(query);
    }),
  );
  let words = "Signing in did not work. The terminal says why.";
  try {
    await signIn(`http://127.0.0.1:${(server.address() as AddressInfo).port}/callback`, redirected);
    words = "You are signed in, and wakeline is watching. You can close this tab.";
  } finally {
    page?.end(words);
    server.close();
  }
}
