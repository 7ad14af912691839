import { H3, HTTPError } from "h3";
import type { Auth } from "../auth/auth.ts";
import { challenge, resourceOf } from "../auth/oauth/metadata.ts";
import type { Core } from "../core.ts";
import type { HostSignIn } from "../embedding.ts";
import { adminRoutes } from "./admin/routes.ts";
import { basesOf, isBrowsing } from "./arrival.ts";
import { homePage, notFound } from "./home.ts";
import { pageHandler } from "./page/page-handler.ts";
import { signInRoutes } from "./routes.ts";

/** The pages and OAuth: all that a server with only agents and their keys never needs. */
export function createSite(core: Core, auth: Auth, host: HostSignIn | undefined): H3 {
  const { settings } = core;
  const app = new H3();
  const home = pageHandler(core, async (visit) => {
    const response = visit.show({ ...homePage(settings), status: 401 });
    response.headers.set("www-authenticate", challenge(settings));
    return response;
  });
  const lost = pageHandler(core, (visit) => Promise.reject(notFound(visit.event.url)));
  const parts = [signInRoutes(core, auth, host), adminRoutes(core)];
  for (const base of basesOf(settings)) {
    app.get(base + settings.mcpPath, home);
    for (const addRoutes of parts) addRoutes(app, base);
  }
  return app.all("/**", (event) => {
    if (isBrowsing(event)) return lost(event);
    throw new HTTPError({ status: 404, message: `Not found. The MCP endpoint is ${resourceOf(settings)}` });
  });
}
