import { type H3, type H3Event, HTTPError, type HTTPResponse, handleCors } from "h3";
import { isLoopback } from "../auth/oauth/clients/redirects.ts";

const CORS = {
  // Browsers do not let a page read an answer to a request with cookies when the origin is `*`.
  origin: "*" as const,
  methods: ["GET", "POST", "DELETE"],
  exposeHeaders: ["www-authenticate", "retry-after", "mcp-protocol-version"],
  maxAge: "7200",
};

type Handler<Answer> = (event: H3Event) => Answer;

/** Adds a route for other sites, with the answer to its preflight. */
export function addForOtherSites(
  app: H3,
  { publicUrl }: { publicUrl: string },
  method: "GET" | "POST",
  path: string,
  handle: Handler<unknown>,
): void {
  app.on(method, path, forOtherSites(publicUrl, handle));
  app.options(
    path,
    forOtherSites(publicUrl, () => new Response(null, { status: 204 })),
  );
}

/**
 * Opens a route to clients that run in another site's page. A server on loopback admits only pages that are on
 * loopback too, so that no site can reach it through the browser, even by pointing its own name at 127.0.0.1.
 */
export function forOtherSites<Answer>(
  publicUrl: string,
  handle: Handler<Answer>,
): Handler<Answer | HTTPResponse> {
  const isLocalOnly = isLoopback(new URL(publicUrl));
  return (event) => {
    const origin = event.req.headers.get("origin");
    if (origin === null) return handle(event);
    if (isLocalOnly && !(URL.canParse(origin) && isLoopback(new URL(origin))))
      throw new HTTPError({ status: 403, message: "Other sites are refused while publicUrl is on loopback" });
    return handleCors(event, CORS) || handle(event);
  };
}
