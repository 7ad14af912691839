import { clipped } from "../../operator/finding.ts";
import type { Listings } from "../../operator/listings.ts";
import type { Outcome } from "../../store/migrations/004-webhooks.ts";
import { type Content, type Html, html } from "../html.ts";
import { badge, card, type Tone } from "../layout.ts";
import type { Frame } from "./frame.ts";

const OUTCOME_TONES: Record<Outcome, Tone> = {
  delivered: "good",
  failed: "warn",
  throttled: "muted",
  gave_up: "bad",
  declined: "bad",
  refused: "muted",
  expired: "bad",
};

const code = (text: string): Html => html`<code>${text}</code>`;
const aside = (content: Content): Content => content && html`<div class="muted">${content}</div>`;
const shortId = (id: string): Html => html`<span title="${id}">${clipped(id, 14)}</span>`;

function titled(title: string, about: Content, content: Content): Html {
  return card(html`<div class="stack tight"><h1>${title}</h1><p class="muted">${about}</p></div>${content}`);
}

export function eventsPage(frame: Frame, listings: Listings): Content {
  const rows = frame.paged(listings.events(frame.before), ["When", "Event", "Needs", "Data"], (event) => [
    frame.when(event.recordedAt),
    badge("muted", event.name),
    event.needs.map((need) => html`<div>${badge("muted", clipped(need, 24))}</div>`),
    [code(event.data), aside(shortId(event.id))],
  ]);
  return titled("Events", "Everything that was recorded, whoever may see it.", rows);
}

export function connectionsPage(frame: Frame, listings: Listings): Content {
  const rows = frame.paged(
    listings.connections(frame.before),
    ["Connection", "For", "Tools", "Last used", "Access"],
    (connection) => [
      [html`<bdi>${connection.label ?? connection.kind}</bdi>`, aside(connection.id)],
      frame.who(connection.subject, connection.role),
      connection.tools
        ? code(JSON.parse(connection.tools).join(", ") || "none")
        : ["subject", "workspace"].includes(connection.role)
          ? "all"
          : "–",
      frame.when(connection.lastUsedAt),
      connection.revokedAt === null
        ? html`<details><summary>Revoke…</summary>${frame.action("revoke", { connection: connection.id }, "Yes, revoke it")}</details>`
        : html`${badge("muted", "ended")} ${frame.when(connection.revokedAt)}`,
    ],
  );
  const fields = html`<div class="stack tight">
      <label for="subject">User id</label><input type="text" id="subject" name="subject" required>
    </div>
    <div><button class="primary">Make a sign-in code</button></div>`;
  return [
    titled(
      "Connections",
      "Keys and sign-ins. Revoking one ends everything that it watches, and cannot be undone.",
      rows,
    ),
    card(html`<h2>Invite someone</h2>${frame.visit.form("/admin/invite", {}, fields)}`),
  ];
}

export function subscriptionsPage(frame: Frame, listings: Listings): Content {
  const rows = frame.paged(
    listings.subscriptions(frame.before),
    ["Event", "For", "State", "Last delivered", "Actions"],
    (subscription) => {
      const { id, lastError, expiresAt, throttledUntil } = subscription;
      const ended = subscription.endReason ?? (expiresAt <= frame.now && "lapsed");
      return [
        [code(subscription.name), aside(subscription.arguments !== "{}" && clipped(subscription.arguments))],
        [frame.who(subscription.subject), aside(subscription.origin)],
        ended
          ? badge("muted", ended)
          : [
              lastError ? badge("bad", lastError) : badge("good", "live"),
              (throttledUntil ?? 0) > frame.now &&
                aside(html`asked to wait; resumes ${frame.when(throttledUntil)}`),
              aside(html`ends ${frame.when(expiresAt)}`),
            ],
        frame.when(subscription.lastDeliveryAt),
        [
          frame.link("/admin/deliveries", { subscription: id }, "Attempts"),
          !ended && frame.action("test", { subscription: id }, "Send test"),
        ],
      ];
    },
  );
  return titled("Subscriptions", "Webhooks only. Polls and streams leave no record.", rows);
}

export function deliveriesPage(
  frame: Frame,
  listings: Listings,
  isLive: (subscriptionId: string) => boolean,
): Content {
  const subscription = frame.param("subscription");
  const rows = frame.paged(
    listings.attempts(frame.before, subscription),
    ["When", "Message", "For", "Result", "Action"],
    ({ subscriptionId, kind, seq, eventId, outcome, ...attempt }) => [
      frame.when(attempt.at),
      [attempt.name && code(attempt.name), aside(kind === "event" ? eventId && shortId(eventId) : kind)],
      [attempt.name && frame.who(attempt.subject), aside(attempt.origin)],
      [
        badge(OUTCOME_TONES[outcome], outcome.replace("_", " ")),
        aside(attempt.status ? `HTTP ${attempt.status}` : attempt.error),
        aside(attempt.number > 1 && `attempt ${attempt.number}`),
      ],
      eventId &&
        isLive(subscriptionId) &&
        frame.action("redeliver", { subscription: subscriptionId, seq: String(seq) }, "Redeliver"),
    ],
    subscription ? { subscription } : {},
  );
  return titled(
    "Deliveries",
    subscription ? html`Every attempt for ${code(subscription)}.` : "Every attempt.",
    rows,
  );
}

export function misfitsPage(frame: Frame, listings: Listings): Content {
  const rows = frame.paged(listings.misfits(frame.before), ["When", "Event", "Problem", "Row"], (misfit) => [
    frame.when(misfit.foundAt),
    badge("muted", misfit.name),
    clipped(misfit.reason),
    misfit.row.map(([column, json]) => html`<div>${code(`${column}: ${json}`)}</div>`),
  ]);
  return titled("Misfits", "Rows that could not become events. Nobody was sent them.", rows);
}

export function callsPage(frame: Frame, listings: Listings): Content {
  const rows = frame.paged(
    listings.toolCalls(frame.before),
    ["When", "Tool", "By", "Connection", "Result"],
    (call) => [
      frame.when(call.calledAt),
      [code(call.tool), call.writes === 1 && aside("writes")],
      frame.who(call.subject),
      call.connectionId,
      [badge(call.outcome === "ok" ? "good" : "warn", call.outcome), aside(call.detail)],
    ],
  );
  return titled("Tool calls", "A write's path is kept. Bodies and results are not.", rows);
}
