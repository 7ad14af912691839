import { type H3, HTTPError } from "h3";
import { LRUCache } from "lru-cache";
import type { Core } from "../../core.ts";
import { HostUnavailable } from "../../feed/refusal.ts";
import { LiveCheck } from "../../operator/admin/live-check.ts";
import { reasonOf } from "../../operator/finding.ts";
import { MINUTE } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import type { Awaitable } from "../../source/contract.ts";
import type { Content } from "../page/html.ts";
import { notice } from "../page/layout.ts";
import { pageHandler } from "../page/page-handler.ts";
import { Problem } from "../page/problem.ts";
import type { Visit } from "../page/visit.ts";
import { type Action, actionsOf } from "./actions.ts";
import { Address, type PagePath } from "./address.ts";
import { type Admin, AdminAuth } from "./admin-auth.ts";
import { connectionsPage, subscriptionsPage } from "./connections.ts";
import { deliveriesPage } from "./deliveries.ts";
import { Frame } from "./frame.ts";
import { callsPage, eventsPage, rejectedRowsPage } from "./logs.ts";
import { overviewPage } from "./overview.ts";
import { peoplePage, personPage } from "./people.ts";
import { whyPage } from "./why.ts";

/** The fields of a form that go into the log. */
const LOGGED_FIELDS = ["event", "held", "subscription", "seq", "connection", "subject"];

/** An admin's request, and the page that it is for. */
interface Call {
  visit: Visit;
  admin: Admin;
  address: Address;
}

/** Returns what adds /admin to an app, under the path `base`. */
export function adminRoutes(core: Core): (app: H3, base: string) => void {
  const { clock, logger } = core;
  const auth = new AdminAuth(core);
  const check = new LiveCheck(core);
  const actions = actionsOf(core, check);
  const pages: Record<PagePath, (frame: Frame, core: Core) => Awaitable<Content>> = {
    "/admin": (frame) => overviewPage(frame, core, check),
    "/admin/why": whyPage,
    "/admin/people": peoplePage,
    "/admin/person": personPage,
    "/admin/connections": connectionsPage,
    "/admin/subscriptions": subscriptionsPage,
    "/admin/events": eventsPage,
    "/admin/deliveries": deliveriesPage,
    "/admin/calls": callsPage,
    "/admin/rejected": rejectedRowsPage,
  };
  // Browser → the notice of its last action, which the next page shows once. So a reload does not repeat it, and a
  // sign-in code is never in an address.
  const notices = new LRUCache<string, { says: Content }>({ max: 100, ttl: MINUTE });

  const frameOf = ({ visit, admin, address }: Call, typed?: URLSearchParams): Frame =>
    new Frame(visit, address, clock, admin.connectionId, typed);

  async function guarded(visit: Visit, address: Address, answer: (call: Call) => Promise<Response>) {
    const admin = auth.identify(visit);
    return admin ? answer({ visit, admin, address }) : auth.ask(visit, address);
  }

  async function show(call: Call): Promise<Response> {
    const { visit, address } = call;
    const says = notices.get(visit.browser)?.says;
    notices.delete(visit.browser);
    const frame = frameOf(call);
    try {
      return frame.show([says, await pages[address.path](frame, core)]);
    } catch (error) {
      return showError({ ...call, address: new Address(address.path) }, error);
    }
  }

  async function act(call: Call, name: string, action: Action): Promise<Response> {
    const { visit, admin } = call;
    let [form, from] = [new URLSearchParams(), call.address];
    try {
      form = await auth.readForm(visit, admin);
      from = Address.parse(form.get("from"));
      // The key may have been revoked while the form was arriving.
      if (!auth.identify(visit)) return auth.ask(visit, from);
      const field = (key: string): string => form.get(key)?.trim() ?? "";
      const { says, on = from } = await action({ field, form, adminId: admin.connectionId });
      const logged = Object.fromEntries(LOGGED_FIELDS.filter(field).map((key) => [key, field(key)]));
      logger.info({ action: name, admin: admin.connectionId, ...logged }, "an admin acted");
      // A script keeps no cookies, and so would never see the notice.
      if (admin.isScript) return frameOf({ ...call, address: on }).show(says);
      notices.set(visit.browser, { says });
      return visit.goTo(String(on));
    } catch (error) {
      return showError({ ...call, address: from }, error, form);
    }
  }

  /** Shows the error at the top of the page on which the action can be tried again. */
  async function showError(call: Call, error: unknown, typed?: URLSearchParams): Promise<Response> {
    const [status, text] = explain(error);
    if (status === 500) logger.error({ error: messageOf(error) }, "a page failed");
    const frame = frameOf(call, typed);
    const render = async (): Promise<Content> =>
      !call.admin.isScript && pages[call.address.path](frame, core);
    // The page may fail for the same reason, which has then been said.
    return frame.show([notice("bad", text), await render().catch(() => undefined)], status);
  }

  return (app, base) => {
    const page = (method: "GET" | "POST", path: string, answer: (visit: Visit) => Promise<Response>): H3 =>
      app.on(method, base + path, pageHandler(core, answer));
    page("POST", "/admin/sign-in", (visit) => auth.signIn(visit));
    page("POST", "/admin/sign-out", (visit) => auth.signOut(visit));
    for (const path of Object.keys(pages) as PagePath[])
      page("GET", path, (visit) => guarded(visit, new Address(path, visit.query), show));
    for (const [name, action] of Object.entries(actions))
      page("POST", `/admin/${name}`, (visit) =>
        guarded(visit, referrerOf(visit), (call) => act(call, name, action)),
      );
    const missing = new Problem(404, "There is no such page", "This is the overview.");
    page("GET", "/admin/**", (visit) =>
      guarded(visit, new Address("/admin"), (call) => showError(call, missing)),
    );
  };
}

function referrerOf(visit: Visit): Address {
  return Address.parse(visit.event.req.headers.get("referer")?.replace(visit.url(""), ""));
}

/** An admin, unlike anyone else, is told the real cause. */
function explain(error: unknown): [status: number, text: string] {
  if (error instanceof Problem) return [error.status, `${error.title}. ${error.message}`];
  if (error instanceof UsageError) return [400, error.message];
  if (error instanceof HostUnavailable) return [503, `The app did not answer: ${reasonOf(error)}`];
  if (HTTPError.isError(error)) return [error.status, error.message];
  return [500, `That failed: ${messageOf(error)}`];
}
