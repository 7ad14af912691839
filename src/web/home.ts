import { resourceOf, scopesOf } from "../auth/oauth/metadata.ts";
import type { Settings } from "../config/settings.ts";
import { type Html, html } from "./page/html.ts";
import { card, type Page } from "./page/layout.ts";
import { CONNECTIONS_PATH } from "./page/paths.ts";
import { Problem } from "./page/problem.ts";

/** For someone who was given this server's address, and nothing else. */
export function homePage(settings: Settings): Page {
  return {
    title: "Connect an assistant",
    body: card(html`<h1>Connect an assistant to ${settings.name}</h1>
      <p>An AI assistant that you connect here is told when something happens in ${settings.name}, and can
        look up the details. It sees only what you can see.</p>
      ${howToConnect(settings)}
      <p><a href="${settings.publicUrl + CONNECTIONS_PATH}">See your connections</a></p>`),
  };
}

export function howToConnect(settings: Settings): Html {
  const then = scopesOf(settings)
    ? "It will then have you sign in, and choose what it may do."
    : "It also needs a key, which whoever runs this server can give you.";
  return html`<p>In your assistant, add an MCP server, which it may call a connector or plugin, with this address:</p>
    <p class="notice address"><code>${resourceOf(settings)}</code></p>
    <p>${then}</p>`;
}

export function notFound({ pathname, searchParams, port }: URL): Problem {
  // Cursor waits for its sign-in at localhost:8787/callback, which is also our default port.
  if (pathname === "/callback" && searchParams.has("state") && port !== "")
    return new Problem(404, "Your assistant's answer came to the wrong program", portClash(port));
  return new Problem(404, "There is no such page", "Check the address, or start from the link below.");
}

export function portClash(port: string): string {
  return `Your assistant expects its answer on port ${port} of this computer, where this server is listening. Start this server on another port, then connect again.`;
}
