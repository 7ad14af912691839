import { type H3Event, HTTPError } from "h3";
import { isLoopback } from "../../auth/oauth/clients/redirects.ts";
import type { Settings } from "../../config/settings.ts";
import { HostUnavailable } from "../../feed/refusal.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { type Content, html } from "./html.ts";
import { Problem, problemPage, TRY_LATER } from "./problem.ts";
import { Visit } from "./visit.ts";

const GO_BACK = "Go back and try again.";

/** An h3 handler for a page. Whatever `answer` throws becomes a page that says what to do next. */
export function pageHandler(
  { settings, logger }: { settings: Settings; logger: Logger },
  answer: (visit: Visit) => Promise<Response>,
): (event: H3Event) => Promise<Response> {
  function explain(error: unknown): Problem {
    if (error instanceof Problem) return error;
    if (error instanceof HostUnavailable)
      return new Problem(503, `${settings.name} is not answering`, TRY_LATER);
    if (HTTPError.isError(error) && error.status < 500)
      return new Problem(error.status, "That request could not be read", GO_BACK, error.message);
    logger.error({ error: messageOf(error) }, "a page failed");
    const advice = "Try again. If it keeps happening, tell whoever runs this server.";
    return new Problem(500, "Something went wrong", advice);
  }

  return async (event) => {
    const visit = new Visit(event, settings);
    const home = properAddress(event, settings.publicUrl);
    if (home) return visit.redirect(home);
    try {
      return await answer(visit);
    } catch (error) {
      const problem = explain(error);
      return visit.show(problemPage(problem, waysOn(visit, problem)));
    }
  };
}

/**
 * Cookies and forms work at `publicUrl` only, so a browser at another name for this machine, such as localhost, is sent
 * there. Other hosts are not redirected: behind a proxy, the host that we see need not be the browser's.
 */
function properAddress({ req, url }: H3Event, publicUrl: string): string | undefined {
  const ours = new URL(publicUrl);
  const isBrowsing = req.method === "GET" && req.headers.get("sec-fetch-mode") === "navigate";
  const isAlias =
    isLoopback(url) && isLoopback(ours) && url.port === ours.port && url.hostname !== ours.hostname;
  return isBrowsing && isAlias ? ours.origin + url.pathname + url.search : undefined;
}

/** Links to the start page, and back: to the page that a failed form was on, or to this page if it may work later. */
function waysOn(visit: Visit, { status }: Problem): Content {
  const { req, url } = visit.event;
  const referrer = req.headers.get("referer");
  const formPage = referrer?.startsWith(visit.url("/")) && referrer;
  const again = req.method === "POST" ? formPage : status >= 500 && (url.search || "?");
  return [
    again && html`<a href="${again}">${status >= 500 ? "Try again" : "Go back"}</a>`,
    html`<a href="${visit.url("/")}">Start page</a>`,
  ];
}
