import { H3, HTTPError } from "h3";
import type { Core } from "./core.ts";
import type { Lifecycle } from "./lifecycle.ts";
import type { Endpoint } from "./mcp/endpoint.ts";
import { messageOf } from "./runtime/errors.ts";
import { adminRoutes } from "./web/admin/routes.ts";
import { ingest } from "./web/ingest.ts";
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

  const admin = adminRoutes(core);
  for (const base of new Set(["", new URL(settings.publicUrl).pathname.replace(/\/$/, "")])) {
    app.all(base + settings.mcpPath, (event) => endpoint.handle(event));
    app.post(`${base}/ingest`, (event) => ingest(core, event));
    signIn(app, base);
    admin(app, base);
    app.get(`${base}/healthz`, () =>
      Response.json(
        { status: lifecycle.isReady ? "ok" : "starting" },
        { status: lifecycle.isReady ? 200 : 503 },
      ),
    );
  }
  return app;
}
