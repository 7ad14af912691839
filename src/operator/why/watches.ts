import type { Connection } from "../../auth/connections.ts";
import { mayCall } from "../../feed/caller.ts";
import { argumentsOf, type Watch, watchFrom } from "../../feed/watch.ts";
import { isIdle, sentTo } from "../../feed/watch-list.ts";
import type { EndReason } from "../../store/delivery-states.ts";
import { watchOf } from "../../webhooks/subscriptions/resume.ts";
import { clipped, when } from "../finding.ts";
import { type SubscriptionStanding, subscriptionsOf } from "../subscriptions.ts";
import type { Evidence } from "./evidence.ts";

/** Something that a client watches or watched, in any mode. */
export interface WatchRecord {
  name: string;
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
  /** They have gone on without it, so its faults are not named as the cause. */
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

function* ofConnection(evidence: Evidence, connection: Connection): Iterable<WatchRecord> {
  const { store, catalog, watchList, now } = evidence;
  const { id: connectionId, label, revokedAt } = connection;
  const withEnd = (record: WatchRecord): WatchRecord => {
    const kind = catalog.events.get(record.name);
    if (record.end || (kind && mayCall(connection, kind.tool))) return record;
    return { ...record, end: { at: record.activeAt, reason: kind ? "tool_removed" : "event_removed" } };
  };
  for (const webhook of subscriptionsOf(store, connectionId, now)) {
    const { id, name, url, createdAt, overAt, state } = webhook;
    const kind = catalog.events.get(name);
    yield withEnd({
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
    yield withEnd({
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

/** The event type and its arguments, as text by which two watches can be compared. */
function requestOf({ name, watch }: WatchRecord): string {
  const given = watch ? argumentsOf(watch) : [];
  const args = given.map(([field, values]) => [field, values.length > 1 ? values : (values[0] ?? true)]);
  return args.length > 0 ? `${name} ${JSON.stringify(Object.fromEntries(args))}` : name;
}

export function titleOf(record: WatchRecord): string {
  return `${clipped(requestOf(record), record.name.length + 100)}, ${record.how}`;
}

export function endInWords({ at, reason }: End, now: number): string {
  return `It ended ${when(at, now)}: ${ENDS[reason]}.`;
}

/** Whether they ended or abandoned a watch and kept another, began another after it ended, or asked for the same again. */
function isLeftBehind(old: WatchRecord, all: WatchRecord[]): boolean {
  const { end } = old;
  const overAt = ({ end, isIdle, activeAt }: WatchRecord): number =>
    end?.at ?? (isIdle ? activeAt : Infinity);
  const wasChosen = end
    ? ["unsubscribed", "stopped", "replaced", "revoked"].includes(end.reason)
    : old.isIdle;
  return all.some((other) => {
    if (other === old || overAt(other) < overAt(old)) return false;
    if (wasChosen) return overAt(other) > overAt(old);
    if (end)
      return other.startedAt >= end.at || (requestOf(other) === requestOf(old) && overAt(other) > end.at);
    const isMoved = old.webhook && other.webhook && other.connectionId === old.connectionId;
    return isMoved && requestOf(other) === requestOf(old) && other.startedAt > old.activeAt;
  });
}
