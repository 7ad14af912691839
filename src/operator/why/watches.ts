import type { Connection } from "../../auth/connections.ts";
import { mayCall } from "../../feed/caller.ts";
import { argumentsOf, type Watch, watchFrom } from "../../feed/watch.ts";
import { isIdle, sentTo } from "../../feed/watch-list.ts";
import type { EndReason } from "../../store/delivery-states.ts";
import { watchOf } from "../../webhooks/subscriptions/resume.ts";
import { clipped, when } from "../finding.ts";
import { failedSubscribes, type SubscriptionStanding, subscriptionsOf } from "../subscriptions.ts";
import type { Evidence } from "./evidence.ts";

/** Something that a client watches or watched, in any mode. */
export interface WatchRecord {
  name: string;
  /** The event type and its arguments, as text. */
  request: string;
  /** As in "webhook to https://agent.example". */
  how: string;
  connectionId: string;
  /** Undefined if it does not fit the config that `why` has read. */
  watch: Watch | undefined;
  startedAt: number;
  /** What became of the events after this one is on record. */
  after: number;
  /** When a webhook last took a delivery, or the client last asked. */
  activeAt: number;
  /** Its client has to ask for events, and has stopped. */
  isIdle?: boolean;
  end?: End;
  /** Another watch has taken its place, so its faults are not named as the cause. */
  isLeftBehind?: boolean;
  webhook?: SubscriptionStanding;
  /** The events that a poll, stream or wait was handed. */
  sent?: Set<number>;
}

export type End = { at: number; reason: EndReason | "stopped" };

const ENDS: Record<End["reason"], string> = {
  lapsed: "its lease ran out, because the client did not refresh it",
  unsubscribed: "the client unsubscribed",
  stopped: "they stopped it themselves",
  replaced: "the client replaced it",
  revoked: "its connection was ended",
  left: "the host said that they had left",
  tool_removed: "its connection lost the tool that reads the event",
  event_removed: "the event was taken out of the config",
  schema_changed: "the event's payload or filters changed",
};

const CHOSEN_ENDS: End["reason"][] = ["unsubscribed", "stopped", "replaced", "revoked"];

export const UNRECORDED = "A workspace key's polls and streams are not recorded.";

/** Current or ended. Given a type's `name`, only its own. */
export function watchesOf(evidence: Evidence, connections: Connection[], name?: string): WatchRecord[] {
  const { usable } = evidence;
  const all = connections
    // A suspended connection's watches say nothing of the person who now uses another.
    .filter((one) => usable.length === 0 || usable.includes(one) || one.revokedAt !== null)
    .flatMap((connection) => [...ofConnection(evidence, connection)])
    .filter((record) => record.name === (name ?? record.name));
  return all.map((record) => ({ ...record, isLeftBehind: isLeftBehind(record, all) }));
}

export function refusedSubscribes({ store, usable }: Evidence, event?: string) {
  return usable.flatMap(({ id }) => failedSubscribes(store, { id, event }));
}

function* ofConnection(evidence: Evidence, connection: Connection): Iterable<WatchRecord> {
  const { store, catalog, watchList, now } = evidence;
  const { id: connectionId, label, revokedAt } = connection;
  const completed = (given: Omit<WatchRecord, "request">): WatchRecord => {
    const record = { ...given, request: requestOf(given) };
    const kind = catalog.events.get(record.name);
    if (record.end || (kind && mayCall(connection, kind.tool))) return record;
    return { ...record, end: { at: record.activeAt, reason: kind ? "tool_removed" : "event_removed" } };
  };
  for (const webhook of subscriptionsOf(store, connectionId, now)) {
    const { id, name, url, createdAt, overAt, state } = webhook;
    const kind = catalog.events.get(name);
    yield completed({
      name,
      how: `webhook to ${new URL(url).origin} (${id})`,
      connectionId,
      watch: kind && watchOf(kind, webhook),
      startedAt: createdAt,
      after: webhook.startedAfter,
      activeAt: webhook.lastDeliveryAt ?? createdAt,
      end: overAt === null ? undefined : { at: overAt, reason: state as End["reason"] },
      webhook,
    });
  }
  for (const listed of revokedAt === null ? watchList.ofConnection(connectionId) : []) {
    const { name, mode, startedAt, askedAt, stoppedAt } = listed;
    const kind = catalog.events.get(name);
    if (!kind || mode === "webhook") continue;
    yield completed({
      name,
      how: `${mode} by ${label ?? connectionId}`,
      connectionId,
      watch: watchFrom(kind, JSON.parse(listed.arguments), connectionId),
      startedAt,
      activeAt: askedAt,
      isIdle: isIdle(listed, now),
      end: stoppedAt === null ? undefined : { at: stoppedAt, reason: "stopped" },
      ...sentTo(listed),
    });
  }
}

function requestOf({ name, watch }: Pick<WatchRecord, "name" | "watch">): string {
  const given = watch ? argumentsOf(watch) : [];
  const args = given.map(([field, values]) => [field, values.length > 1 ? values : (values[0] ?? true)]);
  return args.length > 0 ? `${name} ${JSON.stringify(Object.fromEntries(args))}` : name;
}

export function titleOf({ name, request, how }: WatchRecord): string {
  return `${clipped(request, name.length + 100)}, ${how}`;
}

export function endInWords({ at, reason }: End, now: number): string {
  return `It ended ${when(at, now)}: ${ENDS[reason]}.`;
}

function isLeftBehind(old: WatchRecord, all: WatchRecord[]): boolean {
  const overAt = ({ end, isIdle, activeAt }: WatchRecord): number =>
    end?.at ?? (isIdle ? activeAt : Infinity);
  const wasGivenUp = old.end ? CHOSEN_ENDS.includes(old.end.reason) : old.isIdle;
  return all.some((other) => {
    const isSame = other !== old && other.request === old.request;
    // One that ended against their will is still missed, unless they began another since, or have the same again.
    if (overAt(other) > overAt(old)) return wasGivenUp || isSame || other.startedAt >= overAt(old);
    // The client has come back at another address, and the old one has taken nothing since.
    const isMoved = old.webhook && other.webhook && other.connectionId === old.connectionId;
    return isMoved && isSame && !other.end && other.startedAt > old.activeAt;
  });
}
