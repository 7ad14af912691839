import { findConnections, findSubscriptions } from "../../operator/admin/records.ts";
import { clipped } from "../../operator/finding.ts";
import { failureInWords } from "../../operator/remedies.ts";
import { failedSubscribes } from "../../operator/subscriptions.ts";
import { type Content, html } from "../page/html.ts";
import { badge, card, table } from "../page/layout.ts";
import { aside, code, controls, type Frame, type Records, titled, unspaced } from "./frame.ts";

type Connection = Awaited<ReturnType<typeof findConnections>>["items"][number];
type Subscription = Awaited<ReturnType<typeof findSubscriptions>>["items"][number];

const KINDS = { key: "Key", grant: "OAuth client", outside: "Outside token", host: "Through the app" };

export const CONNECTION_COLUMNS = ["Connection", "For", "Tools", "Last used", "State", "Actions"];
export const SUBSCRIPTION_COLUMNS = ["Event", "For", "State", "Last delivered", "Actions"];

export async function connectionsPage(frame: Frame, { store }: Records): Promise<Content> {
  const connections = await findConnections(store, frame.filter);
  return titled("Connections", "Keys and connected clients. To end all that a person has, open their page.", [
    frame.filters({
      state: ["State", ["active", "suspended", "ended"]],
      subject: ["User id"],
      id: ["Connection id"],
    }),
    frame.paged(connections, CONNECTION_COLUMNS, (connection) => connectionCells(frame, connection)),
  ]);
}

export function connectionCells(frame: Frame, connection: Connection): Content[] {
  const { id, label, kind, role, subject, state } = connection;
  const isOwn = id === frame.adminId;
  return [
    [
      html`<bdi>${label ?? KINDS[kind]}</bdi>`,
      isOwn && [" ", badge("muted", "your key")],
      aside(unspaced(id)),
    ],
    frame.who(subject, role),
    (role === "subject" || role === "workspace") && toolsOf(connection),
    frame.when(connection.lastUsedAt),
    [
      badge(({ active: "good", suspended: "warn", ended: "muted" } as const)[state], state),
      state !== "active" && aside(frame.when(connection.revokedAt ?? connection.suspendedAt)),
    ],
    state !== "ended" &&
      controls(
        frame.confirmed(
          "revoke",
          { connection: id, ...(isOwn && { own: "yes" }) },
          "Revoke",
          warningOf(connection, isOwn),
        ),
      ),
  ];
}

function toolsOf({ tools, acts, asks }: Connection): Content {
  // Each is stored as JSON: a list of names, or something else for all tools.
  const names = (json: string | null): Content => {
    const list = JSON.parse(json ?? "null");
    return Array.isArray(list) ? list.length > 0 && code(clipped(list.join(", "))) : "all";
  };
  return [
    html`Reads with ${names(tools) || "none"}`,
    names(acts) && html`<div class="warn">Writes with ${names(acts)}</div>`,
    names(asks) && html`<div>Asks first for ${names(asks)}</div>`,
  ];
}

function warningOf({ subject }: Connection, isOwn: boolean): Content {
  if (isOwn)
    return html`<strong class="bad">You are signed in with this key, and will be signed out.</strong>
      A new one can be made only on the server.`;
  return `It ends, with all that it watches. ${subject === null ? "" : "The person stays signed in, and can connect again."}`;
}

export async function subscriptionsPage(frame: Frame, { store, catalog }: Records): Promise<Content> {
  const subscriptions = await findSubscriptions(store, frame.filter, frame.now);
  return [
    titled("Subscriptions", "Webhooks only. For a person who polls or streams, ask Why.", [
      frame.filters({
        state: ["State", ["live", "failing", "throttled", "waiting", "ended", "lapsed"]],
        subject: ["User id"],
        event: ["Event", catalog.events.keys()],
        id: ["Subscription id"],
      }),
      frame.paged(subscriptions, SUBSCRIPTION_COLUMNS, (subscription) =>
        subscriptionCells(frame, subscription),
      ),
    ]),
    failedSubscribesCard(frame, store),
  ];
}

export function subscriptionCells(frame: Frame, subscription: Subscription): Content[] {
  const { id, state, lastError, expiresAt, throttledUntil, waiting } = subscription;
  const ended = subscription.overAt !== null;
  return [
    [
      code(subscription.name),
      aside(subscription.arguments !== "{}" && code(clipped(subscription.arguments))),
      aside(unspaced(id)),
    ],
    [frame.who(subscription.subject), aside(unspaced(subscription.origin))],
    ended
      ? [badge("muted", state.replace("_", " ")), aside(frame.when(subscription.overAt))]
      : [
          badge(state === "live" ? "good" : "warn", state),
          aside(lastError && failureInWords(lastError)),
          aside(waiting > 0 && `${waiting.toLocaleString("en")} queued`),
          (throttledUntil ?? 0) > frame.now &&
            aside(html`asked to wait; resumes ${frame.when(throttledUntil)}`),
          aside(html`ends ${frame.when(expiresAt)}`),
        ],
    frame.when(subscription.lastDeliveryAt),
    controls(
      frame.more("/admin/deliveries", { id }, "Attempts"),
      !ended && frame.action("test", { subscription: id }, "Send test"),
    ),
  ];
}

export function failedSubscribesCard(frame: Frame, store: Records["store"]): Content {
  const rows = failedSubscribes(store, { ...frame.filter, id: undefined }).map(
    ({ at, name, subject, origin, reason }) => [
      frame.when(at),
      code(name),
      [frame.who(subject), aside(unspaced(origin))],
      failureInWords(reason),
    ],
  );
  return (
    rows.length > 0 &&
    card(html`<h2>Could not subscribe</h2>${table(["When", "Event", "For", "Reason"], rows, "")}`)
  );
}
