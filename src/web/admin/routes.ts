import type { H3 } from "h3";
import { INVITE_HOURS } from "../../auth/invites.ts";
import { requireKey } from "../../auth/keys.ts";
import type { Core } from "../../core.ts";
import { invite, redeliver, revoke, sendTest } from "../../operator/actions.ts";
import { Activity } from "../../operator/activity.ts";
import { discard, pause, release } from "../../operator/floods.ts";
import { Health } from "../../operator/health.ts";
import { Listings } from "../../operator/listings.ts";
import { Metrics } from "../../operator/metrics.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { Awaitable } from "../../source/contract.ts";
import { type Content, html } from "../html.ts";
import { card } from "../layout.ts";
import { pageHandler } from "../page-handler.ts";
import { Problem } from "../problem.ts";
import type { Visit } from "../visit.ts";
import { Doorway } from "./doorway.ts";
import { type DONE, Frame, type PagePath } from "./frame.ts";
import { overviewPage } from "./overview.ts";
import {
  callsPage,
  connectionsPage,
  deliveriesPage,
  eventsPage,
  misfitsPage,
  subscriptionsPage,
} from "./records.ts";
import { whyPage } from "./why.ts";

type Action = (visit: Visit, field: (name: string) => string) => Awaitable<Response>;

/** Returns what adds /admin and /metrics to an app, under the path `base`. */
export function adminRoutes(core: Core): (app: H3, base: string) => void {
  const doorway = new Doorway(core);
  const health = new Health(core);
  const metrics = new Metrics(core, health);
  const pages = pagesOf(core, health);
  const actions = actionsOf(core);

  const guarded = (answer: (visit: Visit) => Promise<Response>) =>
    pageHandler(core, async (visit) => {
      if (!doorway.admits(visit)) return doorway.ask(visit);
      return answer(visit).catch((error) => {
        throw error instanceof UsageError ? new Problem(400, "That cannot be done", error.message) : error;
      });
    });

  return (app, base) => {
    app.get(`${base}/metrics`, async (event) => {
      requireKey(core.connections, event.req, "metrics", "admin");
      const { contentType, text } = await metrics.scrape();
      return new Response(text, { headers: { "content-type": contentType, "cache-control": "no-store" } });
    });
    app.post(
      `${base}/admin/sign-in`,
      pageHandler(core, (visit) => doorway.signIn(visit)),
    );
    app.post(
      `${base}/admin/sign-out`,
      pageHandler(core, (visit) => doorway.signOut(visit)),
    );
    for (const [path, page] of Object.entries(pages)) {
      const show = async (visit: Visit): Promise<Response> => {
        const frame = new Frame(visit, path as PagePath, core.clock.now());
        return frame.show(await page(frame));
      };
      app.get(base + path, guarded(show));
    }
    for (const [name, action] of Object.entries(actions)) {
      const act = async (visit: Visit): Promise<Response> => {
        const form = await doorway.readForm(visit);
        return action(visit, (field) => form.get(field)?.trim() ?? "");
      };
      app.post(`${base}/admin/${name}`, guarded(act));
    }
  };
}

function pagesOf(core: Core, health: Health): Record<PagePath, (frame: Frame) => Awaitable<Content>> {
  const listings = new Listings(core);
  const activity = new Activity(core);
  return {
    "/admin": (frame) => overviewPage(frame, health, activity),
    "/admin/why": (frame) => whyPage(frame, core),
    "/admin/events": (frame) => eventsPage(frame, listings),
    "/admin/connections": (frame) => connectionsPage(frame, listings),
    "/admin/subscriptions": (frame) => subscriptionsPage(frame, listings),
    "/admin/deliveries": (frame) =>
      deliveriesPage(frame, listings, (id) => core.subscriptions.live(id) !== undefined),
    "/admin/misfits": (frame) => misfitsPage(frame, listings),
    "/admin/calls": (frame) => callsPage(frame, listings),
  };
}

function actionsOf(core: Core): Record<string, Action> {
  const finish = (
    visit: Visit,
    path: PagePath,
    done: keyof typeof DONE,
    params: Record<string, string>,
  ): Response => {
    core.logger.info(params, `an admin ${done}`);
    return visit.redirect(visit.url(`${path}?${new URLSearchParams({ ...params, done })}`));
  };
  const onEventType =
    (act: typeof pause, done: keyof typeof DONE): Action =>
    (visit, field) => {
      act(core, field("event"));
      return finish(visit, "/admin", done, { event: field("event") });
    };
  return {
    pause: onEventType(pause, "paused"),
    release: onEventType(release, "released"),
    discard: onEventType(discard, "discarded"),
    redeliver(visit, field) {
      redeliver(core, field("subscription"), Number(field("seq")));
      return finish(visit, "/admin/deliveries", "redelivered", { subscription: field("subscription") });
    },
    test(visit, field) {
      sendTest(core, field("subscription"));
      return finish(visit, "/admin/deliveries", "tested", { subscription: field("subscription") });
    },
    revoke(visit, field) {
      revoke(core, field("connection"));
      return finish(visit, "/admin/connections", "revoked", { connection: field("connection") });
    },
    // No redirect, which would put the code in an address.
    async invite(visit, field) {
      const subject = field("subject");
      const code = await invite(core, subject);
      core.logger.info({ subject }, "an admin invited");
      const body = html`<h1>Sign-in code for <bdi>${subject}</bdi></h1>
        <p class="notice good"><code>${code}</code></p>
        <p>Whoever types this on the sign-in page within ${INVITE_HOURS} hours is signed in as them. It works once, and is not shown again.</p>`;
      return new Frame(visit, "/admin/connections", core.clock.now()).show(card(body));
    },
  };
}
