import { type H3, HTTPError } from "h3";
import { LRUCache } from "lru-cache";
import { requireKey } from "../../auth/keys.ts";
import type { Core } from "../../core.ts";
import { HostUnavailable } from "../../feed/refusal.ts";
import { LiveCheck } from "../../operator/admin/live-check.ts";
import { reasonOf } from "../../operator/finding.ts";
import { Health } from "../../operator/health.ts";
import { Metrics } from "../../operator/metrics.ts";
import { MINUTE } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import type { Awaitable } from "../../source/contract.ts";
import type { Content } from "../page/html.ts";
import { notice } from "../page/layout.ts";
import { pageHandler } from "../page/page-handler.ts";
import { Problem } from "../page/problem.ts";
import type { Visit } from "../page/visit.ts";
import { type Action, actionsOf } from "./actions.ts";
import { type Admin, AdminAuth } from "./admin-auth.ts";
import { connectionsPage, subscriptionsPage } from "./connections.ts";
import { deliveriesPage } from "./deliveries.ts";
import { type Address, addressOf, Frame, formatAddress, type PagePath, parseAddress } from "./frame.ts";
import { callsPage, eventsPage, invalidRowsPage } from "./logs.ts";
import { overviewPage } from "./overview.ts";
import { peoplePage, personPage } from "./people.ts";
import { whyPage } from "./why.ts";

/** The fields of a form that go into the log. */
const LOGGED_FIELDS = ["event", "held", "subscription", "seq", "connection", "subject"];

/** Returns what adds /admin and /metrics to an app, under the path `base`. */
export function adminRoutes(core: Core): (app: H3, base: string) => void {
  const { clock, logger } = core;
  const auth = new AdminAuth(core);
  const health = new Health(core);
  const metrics = new Metrics(core, health);
  const check = new LiveCheck(core, health);
  const actions = actionsOf(core, check);
  const pages: Record<PagePath, (frame: Frame, core: Core) => Awaitable<Content>> = {
    "/admin": (frame) => overviewPage(frame, core, health, check),
    "/admin/why": whyPage,
    "/admin/people": peoplePage,
    "/admin/person": personPage,
    "/admin/connections": connectionsPage,
    "/admin/subscriptions": subscriptionsPage,
    "/admin/events": eventsPage,
    "/admin/deliveries": deliveriesPage,
    "/admin/calls": callsPage,
    "/admin/misfits": invalidRowsPage,
  };
  // Browser → what its last action has to say. The next page takes it, so no reload or bookmark says it again, and a
  // sign-in code is never in an address.
  const notices = new LRUCache<string, { says: Content }>({ max: 100, ttl: MINUTE });

  async function show(visit: Visit, admin: Admin, address: Address): Promise<Response> {
    const says = notices.get(visit.browser)?.says;
    notices.delete(visit.browser);
    const frame = new Frame(visit, address, clock.now(), admin.connectionId);
    try {
      return frame.show([says, await pages[address.path](frame, core)]);
    } catch (error) {
      return showError(visit, admin, addressOf(address.path), error);
    }
  }

  async function act(visit: Visit, admin: Admin, name: string, action: Action): Promise<Response> {
    let form = new URLSearchParams();
    try {
      form = await auth.readForm(visit, admin);
      const from = parseAddress(form.get("from"));
      // The key may have been revoked while the form was arriving.
      if (!auth.identify(visit)) return auth.ask(visit, from);
      const field = (key: string): string => form.get(key)?.trim() ?? "";
      const { says, on = from } = await action({ field, form, adminId: admin.connectionId });
      const logged = LOGGED_FIELDS.filter(field).map((key) => [key, field(key)]);
      logger.info(
        { action: name, admin: admin.connectionId, ...Object.fromEntries(logged) },
        "an admin acted",
      );
      // A script keeps no cookies, and so would never see the notice.
      if (admin.isScript) return new Frame(visit, on, clock.now(), admin.connectionId).show(says);
      notices.set(visit.browser, { says });
      return visit.redirect(visit.url(formatAddress(on)));
    } catch (error) {
      return showError(
        visit,
        admin,
        form.has("from") ? parseAddress(form.get("from")) : referrerOf(visit),
        error,
        form,
      );
    }
  }

  /** Says what went wrong above the page on which it can be tried again. */
  async function showError(
    visit: Visit,
    admin: Admin,
    address: Address,
    error: unknown,
    typed?: URLSearchParams,
  ): Promise<Response> {
    const [status, text] = explain(error);
    if (status === 500) logger.error({ error: messageOf(error) }, "a page failed");
    const frame = new Frame(visit, address, clock.now(), admin.connectionId, typed);
    const render = async (): Promise<Content> => !admin.isScript && pages[address.path](frame, core);
    // The page may fail for the same reason, which has then been said.
    return frame.show([notice("bad", text), await render().catch(() => undefined)], status);
  }

  const guarded = (
    addressIn: (visit: Visit) => Address,
    answer: (visit: Visit, admin: Admin, address: Address) => Promise<Response>,
  ) =>
    pageHandler(core, async (visit) => {
      const [admin, address] = [auth.identify(visit), addressIn(visit)];
      return admin ? answer(visit, admin, address) : auth.ask(visit, address);
    });

  return (app, base) => {
    app.get(`${base}/metrics`, async (event) => {
      requireKey(core.connections, event.req, "metrics", "admin");
      const { contentType, text } = await metrics.scrape();
      return new Response(text, { headers: { "content-type": contentType, "cache-control": "no-store" } });
    });
    app.post(
      `${base}/admin/sign-in`,
      pageHandler(core, (visit) => auth.signIn(visit)),
    );
    app.post(
      `${base}/admin/sign-out`,
      pageHandler(core, (visit) => auth.signOut(visit)),
    );
    for (const path of Object.keys(pages) as PagePath[])
      app.get(
        base + path,
        guarded((visit) => ({ path, params: visit.event.url.searchParams }), show),
      );
    for (const [name, action] of Object.entries(actions))
      app.post(
        `${base}/admin/${name}`,
        guarded(referrerOf, (visit, admin) => act(visit, admin, name, action)),
      );
    const missing = new Problem(404, "There is no such page", "This is the overview.");
    app.get(
      `${base}/admin/**`,
      guarded(
        () => addressOf("/admin"),
        (visit, admin, address) => showError(visit, admin, address, missing),
      ),
    );
  };
}

function referrerOf(visit: Visit): Address {
  return parseAddress(visit.event.req.headers.get("referer")?.replace(visit.url(""), "") ?? null);
}

/** An admin, unlike anyone else, is told the real cause. */
function explain(error: unknown): [status: number, text: string] {
  if (error instanceof Problem) return [error.status, `${error.title}. ${error.message}`];
  if (error instanceof UsageError) return [400, error.message];
  if (error instanceof HostUnavailable) return [503, `The app did not answer: ${reasonOf(error)}`];
  if (HTTPError.isError(error)) return [error.status, error.message];
  return [500, `That failed: ${messageOf(error)}`];
}
