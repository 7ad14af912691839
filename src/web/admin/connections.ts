import { findConnections, findSubscriptions } from "../../operator/admin/records.ts";
import { clipped } from "../../operator/finding.ts";
import { failureInWords } from "../../operator/remedies.ts";
import { failedSubscribes } from "../../operator/subscriptions.ts";
import { type Content, html } from "../page/html.ts";
import { badge, card } from "../page/layout.ts";
import { aside, type Cells, code, controls, type Frame, type Records, tableOf, unspaced } from "./frame.ts";

type Connection = Awaited<ReturnType<typeof findConnections>>["items"][number];
type Subscription = Awaited<ReturnType<typeof findSubscriptions>>["items"][number];

const KINDS = { key: "Key", grant: "OAuth client", outside: "Outside token", host: "Through the app" };
const TONES = { active: "good", suspended: "warn", ended: "muted" } as const;

export async function connectionsPage(frame: Frame, { store }: Records): Promise<Content> {
  return frame.list({
    title: "Connections",
    about: "Keys and connected clients. To end all that a person has, open their page.",
    filters: { state: ["State", Object.keys(TONES)], subject: ["User id"], id: ["Connection id"] },
    rows: await findConnections(store, frame.filter),
    cells: (connection) => connectionCells(frame, connection),
  });
}

export function connectionCells(frame: Frame, connection: Connection): Cells {
  const { id, label, kind, role, subject, state, revokedAt, suspendedAt } = connection;
  const isOwn = id === frame.adminId;
  const name = html`<bdi>${label ?? KINDS[kind]}</bdi>`;
  const fields = { connection: id, ...(isOwn && { own: "yes" }) };
  const revoke = frame.confirmed("revoke", fields, "Revoke", warningOf(connection, isOwn));
  return {
    Connection: [name, isOwn && [" ", badge("muted", "your key")], aside(unspaced(id))],
    For: frame.who(subject, role),
    Tools: (role === "subject" || role === "workspace") && toolsOf(connection),
    "Last used": frame.when(connection.lastUsedAt),
    State: [badge(TONES[state], state), state !== "active" && aside(frame.when(revokedAt ?? suspendedAt))],
    Actions: controls(state !== "ended" && revoke),
  };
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
  const list = frame.list({
    title: "Subscriptions",
    about: "Webhooks only. For a person who polls or streams, ask Why.",
    filters: {
      state: ["State", ["live", "failing", "throttled", "waiting", "ended", "lapsed"]],
      subject: ["User id"],
      event: ["Event", catalog.events.keys()],
      id: ["Subscription id"],
    },
    rows: await findSubscriptions(store, frame.filter, frame.now),
    cells: (subscription) => subscriptionCells(frame, subscription),
  });
  return [list, failedSubscribesCard(frame, store)];
}

export function subscriptionCells(frame: Frame, subscription: Subscription): Cells {
  const { id, name, arguments: given, overAt } = subscription;
  return {
    Event: [code(name), aside(given !== "{}" && code(clipped(given))), aside(unspaced(id))],
    For: [frame.who(subscription.subject), aside(unspaced(subscription.origin))],
    State: stateOf(frame, subscription),
    "Last delivered": frame.when(subscription.lastDeliveryAt),
    Actions: controls(
      frame.more("/admin/deliveries", { id }, "Attempts"),
      overAt === null && frame.action("test", { subscription: id }, "Send test"),
    ),
  };
}

function stateOf(frame: Frame, subscription: Subscription): Content {
  const { state, overAt, lastError, expiresAt, throttledUntil, waiting } = subscription;
  if (overAt !== null) return [badge("muted", state.replace("_", " ")), aside(frame.when(overAt))];
  return [
    badge(state === "live" ? "good" : "warn", state),
    aside(lastError && failureInWords(lastError)),
    aside(waiting > 0 && `${waiting.toLocaleString("en")} queued`),
    aside((throttledUntil ?? 0) > frame.now && html`asked to wait; resumes ${frame.when(throttledUntil)}`),
    aside(html`ends ${frame.when(expiresAt)}`),
  ];
}

export function failedSubscribesCard(frame: Frame, store: Records["store"]): Content {
  const rows = failedSubscribes(store, { ...frame.filter, id: undefined }).map((failed) => ({
    When: frame.when(failed.at),
    Event: code(failed.name),
    For: [frame.who(failed.subject), aside(unspaced(failed.origin))],
    Reason: failureInWords(failed.reason),
  }));
  return rows.length > 0 && card(html`<h2>Could not subscribe</h2>${tableOf(rows)}`);
}
