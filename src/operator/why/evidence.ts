import { sql } from "kysely";
import type { Core } from "../../core.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import { API_PAGE } from "../../feed/feed.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { Range, SubscriptionRecord } from "../../webhooks/subscriptions/subscription.ts";
import { Health } from "../health.ts";
import { Listings } from "../listings.ts";

/** How far back `why` looks in the log, per event type. */
const RECENT = { events: 1000, characters: 4_000_000 };

/** The core, and the records that `why` reads beside it. */
export type Evidence = ReturnType<typeof gatherEvidence>;

function statements(store: Store) {
  return {
    issuedToken: store.prepare((db, p: Params<{ id: string }>) =>
      db
        .selectFrom("oauthTokens")
        .select("kind")
        .where("connectionId", "=", p.id)
        .where("kind", "!=", "AuthorizationCode")
        .limit(1),
    ),
    failedVerifications: store.prepare((db, p: Params<{ subject: string }>) =>
      db
        .selectFrom("failedVerifications")
        .innerJoin("connections", "connections.id", "connectionId")
        .selectAll("failedVerifications")
        .where("subject", "=", p.subject)
        .orderBy("at"),
    ),
    newestEvents: store.prepare((db, p: Params<{ name: string; through: number }>) =>
      db
        .selectFrom("events")
        .select("seq")
        .where("name", "=", p.name)
        .where("seq", "<=", p.through)
        .orderBy("seq", "desc")
        .limit(RECENT.events),
    ),
    queue: store.prepare((db, p: Params<{ id: string }>) =>
      db
        .selectFrom("outbox")
        .select([db.fn.countAll<number>().as("count"), sql<number | null>`min(dueAt)`.as("dueAt")])
        .where("subscriptionId", "=", p.id),
    ),
  };
}

export function gatherEvidence(core: Core, subject: string) {
  const { store, log, access, clock, subscriptions } = core;
  const query = statements(store);
  const inquiry = access.inquire();

  /** Newest first. */
  function recentEvents(name: string): LoggedEvent[] {
    const events: LoggedEvent[] = [];
    let characters = 0;
    // Each of these events would cost a request to the app.
    const most = core.catalog.events.get(name)?.confirmedBy ? API_PAGE : RECENT.events;
    for (const { seq } of query.newestEvents.all({ name, through: inquiry.head })) {
      const event = log.get(seq);
      if (!event || events.length === most || characters > RECENT.characters) break;
      characters += JSON.stringify(event.data).length;
      events.push(event);
    }
    return events;
  }

  /** What a subscription is owed, and when the first of that is due, if nothing holds it back. */
  function queueOf({ id, backlog }: SubscriptionRecord): { count: number; dueAt: number | null } {
    const { count = 0, dueAt = null } = query.queue.get({ id }) ?? {};
    const unsent = (JSON.parse(backlog) as Range[]).reduce((sum, range) => sum + range.count, 0);
    return { count: count + unsent, dueAt: unsent > 0 ? 0 : dueAt };
  }

  return {
    core,
    subject,
    inquiry,
    now: clock.now(),
    health: new Health(core),
    listings: new Listings(core),
    /** Oldest first, live or ended. */
    subscriptions: subscriptions.ofSubject(subject),
    failedVerifications: query.failedVerifications.all({ subject }),
    recentEvents,
    wasIssuedToken: (id: string) => query.issuedToken.get({ id }) !== undefined,
    queueOf,
  };
}
