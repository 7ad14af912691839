// What one current watch has had, is owed, and has missed. Only the person's own events are counted: those that
// the recorded answers say they could see. Another team's can make nothing here a fault.

import { type Needs, recordedNeeds } from "../../feed/access/check.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import { hasValue, mayHoldWords } from "../../feed/filters.ts";
import { hangsOnRow } from "../../feed/values.ts";
import { matches, namedIds, skipsAsOwn, type Watch } from "../../feed/watch.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Range, SubscriptionRecord } from "../../webhooks/subscriptions/subscription.ts";
import { clipped, counted, type Finding, hint, ok, problem, when } from "../finding.ts";
import type { Evidence, Past } from "./evidence.ts";
import {
  ASK_AGAIN,
  answerOf,
  followsTheApp,
  OTHER_ARGUMENTS,
  remedyAfter,
  SUBSCRIBE_AGAIN,
} from "./remedies.ts";
import { isUnfetched, type WatchRecord } from "./watches.ts";

const SHOWN_ATTEMPTS = 5;
const SHOWN_SCOPES = 3;
/** Each withheld event that might have been theirs is read, to see whether the watch asked for it. */
const WITHHELD_READ = 200;

/** `siblings` are all of their current watches of the type, this one included. */
export async function watchFindings(
  evidence: Evidence,
  past: Past,
  record: WatchRecord,
  siblings: WatchRecord[],
): Promise<Finding[]> {
  const { subject } = evidence;
  const { watch, subscription } = record;
  if (!watch)
    return [
      problem("filter", "Its arguments do not fit this config.", `Reload the config. ${SUBSCRIBE_AGAIN}`),
    ];

  const wanted = past.theirs.filter((event) => matches(watch, subject, event));
  const others = siblings.flatMap((sibling) => sibling.watch ?? []);
  const since = past.theirs.filter((event) => event.seq > record.after && !skipsAsOwn(watch, subject, event));
  const unasked = past.unasked.filter((event) => event.seq > record.after && matches(watch, subject, event));
  return [
    subscription ? leaseFinding(evidence, subscription) : askedFinding(evidence, past, record, wanted),
    ...(await scopeFindings(evidence, watch, past, record)),
    since.length === 0 || (unasked.length > 0 && !since.some((event) => matches(watch, subject, event)))
      ? quietFinding(watch.kind, past, unasked)
      : filterFinding(evidence, watch, since, others, record),
    ...(subscription ? webhookFindings(evidence, past, subscription, wanted) : []),
  ];
}

function leaseFinding({ now }: Evidence, { createdAt, expiresAt }: SubscriptionRecord): Finding {
  return ok(
    "lease",
    `It began ${when(createdAt, now)}, and runs out ${when(expiresAt, now)} unless refreshed.`,
  );
}

/** A client keeps its own cursor, so only the time of its last request tells what it has yet to get. */
function askedFinding({ now }: Evidence, past: Past, record: WatchRecord, wanted: LoggedEvent[]): Finding {
  const owed = wanted.filter((event) => isUnfetched(record, event)).length;
  const text = `The client last asked ${when(record.activeAt, now)}.`;
  if (owed === 0) return ok("asked", text);
  return (record.isIdle ? problem : hint)("asked", `${text} ${owedInWords(past, owed)}`, ASK_AGAIN);
}

function owedInWords({ isWhole, hasMore, unasked }: Past, count: number): string {
  const isExact = isWhole && !hasMore && unasked.length === 0;
  return `It is owed ${isExact ? "" : "at least "}${counted(count, "event")}.`;
}

function quietFinding({ detect, to }: EventKind, { isWhole }: Past, unasked: LoggedEvent[]): Finding {
  const remedy = detect
    ? "If one was expected, ask about that item by its key."
    : "The app must push it, through /ingest or emit().";
  if (unasked.length > 0)
    return hint(
      "unasked",
      `It is not known yet whether they may see ${counted(unasked.length, "event")} that it asks for.`,
    );
  if (!isWhole)
    return hint("unasked", "None of the newest events is for them. Older ones were not looked at.", remedy);
  const text = "Nothing that it asks for and they may see has been recorded since they began to watch.";
  return hint("recorded", to ? `${text} By its "to", each goes only to the subject in ${to}.` : text, remedy);
}

/** A filter is the cause only if it has never let anything through, and no other watch takes what it leaves. */
function filterFinding(
  { subject, now }: Evidence,
  watch: Watch,
  since: LoggedEvent[],
  siblings: Watch[],
  { subscription, hasAllArguments }: WatchRecord,
): Finding {
  const [latest] = since as [LoggedEvent];
  const count = since.filter((event) => matches(watch, subject, event)).length;
  if (count === since.length)
    return ok(
      "recorded",
      `${counted(count, "recent event")} for them, the latest ${when(latest.recordedAt, now)}.`,
    );
  const text = `Its arguments match ${count} of the last ${counted(since.length, "event")} that they could see.`;
  if (count > 0) return ok("filter", text);
  const untaken = since.find((event) => !siblings.some((other) => matches(other, subject, event)));
  if (!untaken) return ok("filter", `${text} Another of their watches takes those.`);
  const missed = `${text} ${mismatchOf(watch, untaken)}`;
  return (subscription?.lastDeliveryAt || !hasAllArguments ? hint : problem)(
    "filter",
    missed,
    OTHER_ARGUMENTS,
  );
}

/** Why an event does not match, as a sentence. It names only the values that the watch filters by. */
export function mismatchOf(watch: Watch, event: LoggedEvent): string {
  const { kind, filters, except, words, addressees } = watch;
  const { data, addressee } = event;
  const id = nameOf(event).replace(/^item/, "Item");
  if (addressee !== null && !addressees.has(addressee))
    return `${id} is addressed to ${addressee}, which its "${kind.addressee?.field}" does not name.`;
  const valuesWhere = (list: Watch["filters"], isListed: boolean): string =>
    [...list]
      .filter(([field, values]) => hasValue(event, field, values) === isListed)
      .map(([field]) => `${field} ${clipped(JSON.stringify(data[field] ?? null), 100)}`)
      .join(" and ");
  const [unlisted, excepted] = [valuesWhere(filters, false), valuesWhere(except, true)];
  if (unlisted) return `${id} has ${unlisted}.`;
  if (excepted) return `${id} has ${excepted}, which its "except" leaves out.`;
  if (!mayHoldWords(watch, event))
    return `${id} lacks a word of its "text", ${JSON.stringify(words.join(" "))}.`;
  if (!watch.includeOwn && event.cause?.by === watch.connectionId)
    return `${id} was caused by this connection's own write, and the watch lacks includeOwn.`;
  return `${id} is their own doing, and it has skipOwn.`;
}

/** A scope is the cause only if they once held it, the host now says that they do not, and that cost them an event. */
async function scopeFindings(
  evidence: Evidence,
  watch: Watch,
  { theirs, inScope, withheld }: Past,
  { after }: WatchRecord,
): Promise<Finding[]> {
  const { core, subject, now } = evidence;
  const { kind } = watch;
  const label = ([scope, id]: Needs[number]): string => `${scope} ${id}`;
  const needsOf = (event: LoggedEvent): Needs => recordedNeeds(kind, { ...event, data: undefined });
  // Subscribing is refused unless every id that the arguments name is held.
  const named = namedIds(watch).map(({ need }) => need);
  const onceHeld = new Map(
    [...named, ...[...inScope, ...theirs].flatMap(needsOf)].map((need) => [label(need), need]),
  );
  const held = await evidence.keepHeld([...onceHeld], ([, need]) => [need]);
  if (!held) return [];
  const lost = new Set(onceHeld.keys());
  for (const [name] of held) lost.delete(name);

  const labelsOf = (event: LoggedEvent): string[] => needsOf(event).map(label);
  const missed = withheld
    .filter((event) => event.seq > after && labelsOf(event).every((name) => onceHeld.has(name)))
    .slice(0, WITHHELD_READ)
    .flatMap(({ seq }) => core.log.get(seq) ?? [])
    .filter((event) => matches(watch, subject, event));
  const listed = (names: string[]): string =>
    `${names.slice(0, SHOWN_SCOPES).join(", ")}${names.length > SHOWN_SCOPES ? " and more" : ""}`;

  const costly = missed.filter((event) => labelsOf(event).some((name) => lost.has(name)));
  if (costly[0]) {
    const names = [...new Set(costly.flatMap(labelsOf))].filter((name) => lost.has(name));
    const text = `They held ${listed(names)}, and no longer do. That withheld ${missed.length === WITHHELD_READ ? "at least " : ""}${counted(costly.length, "event")}, the latest ${when(costly[0].recordedAt, now)}.`;
    return [problem("scope", text, followsTheApp(kind))];
  }
  // Where each item is a scope of its own, every deleted item is a lost one.
  if (lost.size > 0 && !(theirs[0] && hangsOnRow(kind, theirs[0])))
    return [hint("scope", `They held ${listed([...lost])}, and no longer do.`, followsTheApp(kind))];
  if (!missed[0] || kind.confirmedBy) return [];
  const text = `They could not see ${counted(missed.length, "event")} when recorded, the latest ${when(missed[0].recordedAt, now)}. They can now, which brings no history.`;
  return [hint("scope", text)];
}

/** As in "item 41". Both names can be given to --key. */
function nameOf(event: LoggedEvent | undefined): string {
  if (!event) return "an event that has since expired";
  return event.rowKey === null ? event.id : `item ${clipped(JSON.parse(event.rowKey).join(","), 80)}`;
}

/** Whether an event has yet to have its first turn. */
export function isQueued(
  { queuedThrough }: Evidence,
  subscription: SubscriptionRecord,
  seq: number,
): boolean {
  const backlog: Range[] = JSON.parse(subscription.backlog);
  return (
    (seq > queuedThrough && seq > subscription.liveAfter) ||
    backlog.some(({ after, through }) => seq > after && seq <= through)
  );
}

/** `wanted` are the person's own events that it asks for, newest first. */
function* webhookFindings(
  evidence: Evidence,
  past: Past,
  subscription: SubscriptionRecord,
  wanted: LoggedEvent[],
): Iterable<Finding> {
  const { core, records, now } = evidence;
  const { id, name, createdAt: from, liveAfter, throttledUntil } = subscription;
  const eventAt = (seq: number): string => nameOf(core.log.get(seq));
  const retries = records.retries.all({ id });
  const givenUp = records.givenUp.all({ id, from });
  const [last, ...earlier] = records.lastPosts.all({ id, from, limit: SHOWN_ATTEMPTS });

  const delivered = records.lastDelivered.get({ id });
  if (delivered) {
    const text = `It last got ${eventAt(delivered.seq)}, ${when(delivered.at, now)} (${answerOf(delivered)}).`;
    yield ok("delivered", `${text} The rest is on the client's side.`);
  }
  // Any other end of the last attempt is among those given up, or has been made good since.
  if (last?.outcome === "failed" || last?.outcome === "throttled") {
    const before = earlier.length > 0 ? ` Before it: ${earlier.map(answerOf).join(", ")}.` : "";
    const text = `The last attempt, ${when(last.at, now)}: ${answerOf(last)}.${before}`;
    yield problem("attempts", text, remedyAfter(last));
  } else {
    const stuck = retries.find(({ attempts }) => attempts > 1);
    const [failure] = stuck ? records.attemptsAt.all({ id, seq: stuck.seq }) : [];
    if (failure) {
      const text = `The receiver takes other events, but not ${eventAt(failure.seq)}: ${answerOf(failure)}, ${when(failure.at, now)}.`;
      yield problem("attempts", text, remedyAfter(failure));
    }
  }
  if (givenUp[0]) {
    const { seq, at, outcome } = givenUp[0];
    const cause = outcome === "expired" ? "it expired" : answerOf(givenUp[0]);
    const text = `Gave up on ${counted(givenUp.length, "event")}, the latest ${when(at, now)} (${eventAt(seq)}): ${cause}.`;
    yield problem("attempts", text, remedyAfter(givenUp[0]));
  }

  const queued = wanted.filter(({ seq }) => isQueued(evidence, subscription, seq));
  const owed = new Set([...retries, ...queued].map(({ seq }) => seq));
  if (owed.size > 0) {
    const dueAt = Math.max(queued.length > 0 ? 0 : (retries[0]?.dueAt ?? 0), throttledUntil ?? 0);
    let next = dueAt > now ? `The next retry is ${when(dueAt, now)}.` : "They are next in line.";
    if (core.pauses.isPaused(name)) next = "None is sent while the event is paused.";
    yield hint("retry", `${owedInWords(past, owed.size)} ${next}`);
  }

  const [latest] = wanted;
  if (!latest || latest.seq <= liveAfter || owed.has(latest.seq)) return;
  const [attempt] = records.attemptsAt.all({ id, seq: latest.seq });
  if (attempt && !["failed", "throttled", "refused"].includes(attempt.outcome)) return;
  if (attempt?.outcome !== "refused" && latest.seq <= (core.pauses.lastDiscard(name)?.throughSeq ?? 0))
    yield problem(
      "discarded",
      `Their latest, ${nameOf(latest)}, was discarded before it was sent.`,
      "The next event will be sent.",
    );
  else if (attempt?.outcome === "refused" || !attempt)
    yield hint(
      "withheld",
      `Their latest, ${nameOf(latest)}, was not sent: when its turn came, they could no longer see it.`,
    );
}
