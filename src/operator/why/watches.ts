import type { Connection } from "../../auth/connections.ts";
import { mayCall } from "../../feed/caller.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import { Refusal } from "../../feed/refusal.ts";
import { parseWatch, type Watch, watchFrom } from "../../feed/watch.ts";
import type { ListedWatch, WatchSummary } from "../../feed/watch-list.ts";
import { DAY, MINUTE } from "../../runtime/clock.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { EndReason } from "../../store/delivery-states.ts";
import type { SubscriptionRecord } from "../../webhooks/subscriptions/subscription.ts";
import { clipped, type Finding, hint, problem, when } from "../finding.ts";
import type { Evidence } from "./evidence.ts";
import { remedyFor, SUBSCRIBE_AGAIN } from "./remedies.ts";

/** A poll, stream or wait is noted once a minute at most, so its last request may be this much later. */
const NOTED_WITHIN_MS = MINUTE;
/** A value of its arguments that is this long may have been cut. */
const NOTED_CHARACTERS = 80;
const IDLE_MS = 10 * MINUTE;

/** Something that a client watches or watched, in any mode. */
export interface WatchRecord {
  name: string;
  /** As in "webhook to https://agent.example". */
  title: string;
  connectionId: string;
  /** JSON. Of a poll, stream or wait, long ones are not recorded whole, and are left out here. */
  arguments: string;
  hasAllArguments: boolean;
  /** Undefined if its arguments do not fit the config that `why` has read. */
  watch: Watch | undefined;
  /** Of a poll, stream or wait, only its connection's start is known. */
  startedAt: number;
  /** It is owed the events after this one. */
  after: number;
  /** When a webhook last took a delivery, or the client last asked. */
  activeAt: number;
  /** Its client has to ask for events, and has not for a while. */
  isIdle: boolean;
  end: End | undefined;
  /** Only a webhook has one. */
  subscription?: SubscriptionRecord;
}

type End = { at: number; reason: EndReason | "stopped" };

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

/** Somebody chose these ends. */
const CHOSEN: End["reason"][] = ["unsubscribed", "stopped", "replaced", "revoked"];

/** Current or ended. Webhooks come first, and each kind oldest first. */
export function watchesOf(evidence: Evidence, usable: Connection[]): WatchRecord[] {
  const { core, records, connections } = evidence;
  const watches = connections.flatMap((connection) => {
    const listed = core.watchList.ofConnection(connection.id);
    const isUsable = usable.includes(connection);
    const webhooks = records.subscriptions.all(connection).map((subscription) => {
      const stoppedAt = listed.find(({ id }) => id === subscription.id)?.stoppedAt;
      return webhookOf(
        evidence,
        subscription,
        stopOf(stoppedAt) ?? endOf(evidence, subscription, connection, isUsable),
      );
    });
    const reads = listed.filter(({ mode }) => isUsable && mode !== "webhook");
    return [...webhooks, ...reads.flatMap((read) => readOf(evidence, read, connection) ?? [])];
  });
  return watches.sort(
    (a, b) => Number(!a.subscription) - Number(!b.subscription) || a.startedAt - b.startedAt,
  );
}

function webhookOf({ core }: Evidence, subscription: SubscriptionRecord, end: End | undefined): WatchRecord {
  const { id, name, url, connectionId, createdAt, liveAfter, lastDeliveryAt } = subscription;
  const kind = core.catalog.events.get(name);
  return {
    name,
    title: `webhook to ${new URL(url).origin} (${id})`,
    connectionId,
    arguments: subscription.arguments,
    hasAllArguments: true,
    watch: kind && parsed(kind, JSON.parse(subscription.arguments), connectionId),
    startedAt: createdAt,
    after: liveAfter,
    activeAt: lastDeliveryAt ?? createdAt,
    isIdle: false,
    end,
    subscription,
  };
}

function readOf(
  { core, subject, now }: Evidence,
  listed: ListedWatch,
  connection: Connection,
): WatchRecord | undefined {
  const { name, mode, askedAt, stoppedAt } = listed;
  const kind = core.catalog.events.get(name);
  if (!kind || subject === null) return undefined;
  const summary: WatchSummary = JSON.parse(listed.summary);
  const whole = summary.filter(
    ({ values, count }) =>
      values.length === count && values.every((value) => value.length < NOTED_CHARACTERS),
  );
  const args = whole.map(({ field, values }) => [field, values.length > 1 ? values : (values[0] ?? true)]);
  const lostTool: End | undefined = mayCall(connection, kind.tool)
    ? undefined
    : { at: askedAt, reason: "tool_removed" };
  return {
    name,
    title: `${mode} by ${connection.label ?? connection.id}`,
    connectionId: connection.id,
    arguments: JSON.stringify(Object.fromEntries(args)),
    hasAllArguments: whole.length === summary.length,
    watch: watchFrom(
      kind,
      whole.map(({ field, values }) => [field, values]),
      connection.id,
    ),
    startedAt: connection.createdAt,
    after: core.readers.find({ name, subject })?.afterSeq ?? 0,
    activeAt: askedAt,
    isIdle: now - askedAt > IDLE_MS,
    end: stopOf(stoppedAt) ?? lostTool,
  };
}

function stopOf(at: number | null | undefined): End | undefined {
  return at ? { at, reason: "stopped" } : undefined;
}

/** Whether the client of a poll, stream or wait has surely not asked since an event was recorded. */
export function isUnfetched({ activeAt }: WatchRecord, { recordedAt }: LoggedEvent): boolean {
  return recordedAt > activeAt + NOTED_WITHIN_MS;
}

// The server may not have noticed the end yet.
function endOf(
  { core, now }: Evidence,
  { name, endedAt, endReason, expiresAt }: SubscriptionRecord,
  connection: Connection,
  isUsable: boolean,
): End | undefined {
  const at = Math.min(endedAt ?? now, connection.revokedAt ?? now, expiresAt);
  const kind = core.catalog.events.get(name);
  if (endReason) return { at, reason: endReason };
  if (expiresAt <= at) return { at, reason: "lapsed" };
  if (connection.revokedAt !== null) return { at, reason: "revoked" };
  if (!isUsable) return { at, reason: "left" };
  if (!kind) return { at, reason: "event_removed" };
  return mayCall(connection, kind.tool) ? undefined : { at, reason: "tool_removed" };
}

function parsed(kind: EventKind, args: Record<string, unknown>, connectionId: string): Watch | undefined {
  try {
    return parseWatch(kind, args, connectionId);
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

export function titleOf({ name, title, arguments: args, hasAllArguments }: WatchRecord): string {
  const more = hasAllArguments ? "" : ", with more arguments than are recorded";
  return `${name}${args === "{}" ? "" : ` ${clipped(args, 100)}`}, ${title}${more}`;
}

export function endInWords({ at, reason }: End, now: number): string {
  return `It ended ${when(at, now)}: ${ENDS[reason]}.`;
}

/**
 * Whether a watch has been left behind, and so explains nothing: a client that has stopped asking while another watch
 * goes on, or a webhook whose client has asked for the same again at another address, and that has taken nothing since.
 */
export function isLeftBehind(old: WatchRecord, all: WatchRecord[]): boolean {
  if (!old.subscription) return old.isIdle && !wasLast(old, all);
  return all.some(
    (other) =>
      other.subscription &&
      other.connectionId === old.connectionId &&
      isSame(old, other) &&
      other.startedAt > old.activeAt,
  );
}

/** Whether it has fallen silent, and every other watch had before it. */
function wasLast(watch: WatchRecord, all: WatchRecord[]): boolean {
  return all.every((other) => aliveUntil(other) <= aliveUntil(watch));
}

function aliveUntil({ end, isIdle, activeAt }: WatchRecord): number {
  return end?.at ?? (isIdle ? activeAt : Number.POSITIVE_INFINITY);
}

function isSame(a: WatchRecord, b: WatchRecord): boolean {
  return a.name === b.name && a.arguments === b.arguments;
}

/**
 * What to say of a watch's end. It is a cause if nothing is watched any more and it was the last, or if it ended
 * against their will while the others went on. If they have begun another webhook since, it is only a hint.
 */
export function endFinding(
  { core, now }: Evidence,
  watch: WatchRecord,
  all: WatchRecord[],
): Finding | undefined {
  const { end } = watch;
  if (!end) return undefined;
  const isStopped = end.reason === "stopped";
  const step = isStopped ? "stopped" : end.reason === "unsubscribed" ? "subscribed" : "lease";
  const remedy = isStopped
    ? `Only they can allow it again, at ${core.settings.publicUrl}/connections.`
    : SUBSCRIBE_AGAIN;
  const finding = (status: typeof problem): Finding => status(step, endInWords(end, now), remedy);

  if (wasLast(watch, all)) return finding(problem);
  if (isStopped) return finding(hint);
  const isOld = now - end.at > core.settings.retentionDays * DAY;
  if (CHOSEN.includes(end.reason) || isOld || isLeftBehind(watch, all)) return undefined;
  const successors = all.filter((other) =>
    other.subscription ? other.startedAt >= end.at : other.name === watch.name && aliveUntil(other) > end.at,
  );
  if (successors.some((other) => isSame(watch, other))) return undefined;
  return finding(successors.length > 0 ? hint : problem);
}

/** A subscribe request that was turned down is a fault unless a later one was not, or it is old and they watch anyway. */
export function verificationFindings(
  { records, now }: Evidence,
  { name }: EventKind,
  usable: Connection[],
  watches: WatchRecord[],
): Finding[] {
  return usable.flatMap(({ id }) => {
    const failure = records.failedVerification.get({ id, name });
    if (!failure) return [];
    const isPast = watches.some(
      ({ subscription, startedAt, end }) =>
        (subscription && startedAt > failure.at) || (!end && now - failure.at > DAY),
    );
    const text = `${failure.origin} failed verification ${when(failure.at, now)}: ${failure.reason}.`;
    return (isPast ? hint : problem)("verified", text, `${remedyFor(failure.reason)} ${SUBSCRIBE_AGAIN}`);
  });
}
