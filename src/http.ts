import { H3, type H3Event, HTTPError } from "h3";
import { challenge, resourceOf } from "./auth/oauth/metadata.ts";
import type { Core } from "./core.ts";
import type { Lifecycle } from "./lifecycle.ts";
import type { Endpoint } from "./mcp/endpoint.ts";
import { messageOf } from "./runtime/errors.ts";
import { adminRoutes } from "./web/admin/routes.ts";
import { forOtherSites } from "./web/cors.ts";
import { homePage, notFound } from "./web/home.ts";
import { takeHook } from "./web/hooks.ts";
import { ingest } from "./web/ingest.ts";
import { pageHandler } from "./web/page/page-handler.ts";
import type { SignInRoutes } from "./web/routes.ts";

/** Every route. They answer with and without `publicUrl`'s path in front, since a proxy may or may not strip it. */
export function createHttpApp(
  core: Core,
  lifecycle: Lifecycle,
  endpoint: Endpoint,
  signIn: SignInRoutes,
): H3 {
  const { settings, logger } = core;
  const app = new H3({
    silent: true,
    onRequest() {
      if (lifecycle.isStopping)
        throw new HTTPError({ status: 503, message: "Stopping", headers: { "retry-after": "1" } });
    },
    onError(error) {
      if (error.unhandled) logger.error({ error: messageOf(error.cause ?? error) }, "a request failed");
    },
  });

  const home = pageHandler(core, async (visit) => {
    const response = visit.show({ ...homePage(settings), status: 401 });
    response.headers.set("www-authenticate", challenge(settings));
    return response;
  });
  const lost = pageHandler(core, (visit) => Promise.reject(notFound(visit.event.url)));
  const mcp = forOtherSites(settings.publicUrl, (event) =>
    isBrowsing(event) ? home(event) : endpoint.handle(event),
  );
  const admin = adminRoutes(core);
  for (const base of new Set(["", new URL(settings.publicUrl).pathname.replace(/\/$/, "")])) {
    app.all(base + settings.mcpPath, mcp);
    app.post(`${base}/ingest`, (event) => ingest(core, event));
    app.post(`${base}/hooks/:name`, (event) => takeHook(core, event));
    signIn(app, base);
    admin(app, base);
    app.get(`${base}/healthz`, () =>
      Response.json(
        { status: lifecycle.isReady ? "ok" : "starting" },
        { status: lifecycle.isReady ? 200 : 503 },
      ),
    );
  }
  app.all("/**", (event) => {
    if (isBrowsing(event)) return lost(event);
    throw new HTTPError({ status: 404, message: `Not found. The MCP endpoint is ${resourceOf(settings)}` });
  });
  return app;
}

/** Whether a person has opened this address, where a program would want JSON. */
function isBrowsing({ req }: H3Event): boolean {
  return req.method === "GET" && req.headers.get("accept")?.startsWith("text/html") === true;
}
