import { defineLazyEventHandler, H3, HTTPError } from "h3";
import { requireKey } from "./auth/keys.ts";
import type { Core } from "./core.ts";
import type { Lifecycle } from "./lifecycle.ts";
import type { Endpoint } from "./mcp/endpoint.ts";
import { Metrics } from "./operator/metrics.ts";
import { messageOf } from "./runtime/errors.ts";
import { basesOf, isBrowsing } from "./web/arrival.ts";
import { forOtherSites } from "./web/cors.ts";
import { takeHook } from "./web/hooks.ts";
import { ingest } from "./web/ingest.ts";

/** The routes that programs call. Any other goes to the site, which is loaded for its first visitor. */
export function createHttpApp(
  core: Core,
  lifecycle: Lifecycle,
  endpoint: Endpoint,
  loadSite: () => Promise<H3>,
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

  const site = defineLazyEventHandler(loadSite);
  const mcp = forOtherSites(settings.publicUrl, (event) =>
    isBrowsing(event) ? site(event) : endpoint.handle(event),
  );
  const metrics = new Metrics(core);
  for (const base of basesOf(settings)) {
    app.all(base + settings.mcpPath, mcp);
    app.post(`${base}/ingest`, (event) => ingest(core, event));
    app.post(`${base}/hooks/:name`, (event) => takeHook(core, event));
    app.get(`${base}/metrics`, async (event) => {
      requireKey(core.connections, event.req, "metrics", "admin");
      const { contentType, text } = await metrics.scrape();
      return new Response(text, { headers: { "content-type": contentType, "cache-control": "no-store" } });
    });
    app.get(`${base}/healthz`, () =>
      Response.json(
        { status: lifecycle.isReady ? "ok" : "starting" },
        { status: lifecycle.isReady ? 200 : 503 },
      ),
    );
  }
  return app.all("/**", site);
}
