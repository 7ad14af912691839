// What became of one event at one watch, by the records: its verdict, its delivery, and what was withheld, discarded
// or handed out. The summary counts these fates, and the trace shows one.
import { belongsTo, SOMEBODY } from "../../feed/access/holder.ts";
import { type Verdict, YES } from "../../feed/access/verdicts.ts";
import { goesTo, type LoggedEvent } from "../../feed/event.ts";
import { hasValue, mayHoldWords } from "../../feed/filters.ts";
import { matches, skipsAsOwn, type Watch } from "../../feed/watch.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Range } from "../../webhooks/subscriptions/subscription.ts";
import type { Delivery } from "../deliveries.ts";
import { clipped, type Finding, hint, needsInWords, ok, problem, when } from "../finding.ts";
import { failureInWords, followsTheApp, receiverRemedy, SUBSCRIBE_AGAIN } from "../remedies.ts";
import type { SubscriptionStanding } from "../subscriptions.ts";
import type { Evidence, Inquiry, Person } from "./evidence.ts";
import { endInWords, type WatchRecord } from "./watches.ts";

/** In the order of an event's steps. Each is worded to follow a number, as in "3 skipped". */
export const FATES = {
  unwatched: "from while it did not watch",
  hidden: "they may not see",
  undecided: "awaiting a verdict",
  skipped: "skipped",
  own: "their own doing",
  filtered: "left out by the filter",
  withheld: "they could no longer see at their turn",
  discarded: "discarded",
  cancelled: "unsent at its end",
  unrecorded: "with no record of sending",
  waiting: "waiting",
  retrying: "being retried",
  lost: "lost",
  sent: "sent",
};

/** The last step that an event has reached. Its status is a hint while the event only waits. */
export type Fate = Finding & { fate: keyof typeof FATES };

const as = (fate: Fate["fate"], finding: Finding): Fate => ({ fate, ...finding });

const SKIPS = {
  not_reading: "It was recorded before they began to read.",
  filtered: "None of their watches wanted it when it was recorded, so the app was not asked.",
  bad_argument: "Its row cannot be put into the request that asks the app. The log says why.",
  discarded: "The operator discarded it.",
  key_edited: "Its type's key has been edited since, so nobody can tell where its row is now.",
  no_answer: "The app left the question about it unanswered for an hour.",
};
const ASK_AGAIN = "Events wait until the client asks. See that it is running, or have it use a webhook.";

/** Returns what finds the person's verdict on an event. */
export function prepareVerdictOn(
  inquiry: Inquiry,
  { member = SOMEBODY, account }: Person,
): Evidence["verdictOn"] {
  const { catalog, readers, verdicts, subject } = inquiry;
  if (subject === null) return () => YES;
  const own = new Map(Array.from(catalog.events.keys(), (name) => [name, readers.find({ name, subject })]));
  return ({ name, seq }) => {
    const reader = own.get(name);
    if (!reader || !belongsTo(reader, member)) return { answer: "skipped", reason: "not_reading" };
    const verdict = verdicts.of(reader, seq);
    // A refusal stays open until the server has seen that their token works. `why` has just tried it.
    const isRefused = verdict.answer === "open" && verdict.reason === "refused" && account?.status === "ok";
    return isRefused ? { answer: "no", reason: "app" } : verdict;
  };
}

/** Why they could not see an event, if the verdict is a no. */
export function hiddenFate(kind: EventKind, event: LoggedEvent, verdict: Verdict): Fate | undefined {
  if (verdict.answer !== "no") return undefined;
  const reasons = {
    left: "they were no member",
    not_offered: 'an "offeredIf" said no',
    unknown: "an earlier version kept no reason",
    to: `by its type's "to", it goes only to the subject in ${kind.to}`,
    scope: `it needs ${needsInWords(kind, event).join(" and ")}`,
    app: `the app refused them ${kind.tool}`,
  };
  const text = `They could not see it when it was recorded: ${reasons[verdict.reason]}.`;
  return as("hidden", problem("allowed", text, followsTheApp(kind)));
}

export function fateOf(evidence: Evidence, record: WatchRecord, watch: Watch, event: LoggedEvent): Fate {
  const { pauses, withheld, findDelivery, verdictOn, subject, now } = evidence;
  const { webhook, end } = record;
  const { kind } = watch;
  const { seq, recordedAt } = event;

  const delivery = webhook && findDelivery.get({ id: webhook.id, seq });
  if (record.sent?.has(seq))
    return as("sent", ok("sent", "Their client fetched it. The rest is on its side."));
  if (delivery && delivery.state !== "cancelled" && delivery.state !== "refused")
    return deliveryFate(evidence, record, delivery);
  const isOwed = webhook !== undefined && isQueued(evidence, webhook, seq);
  const isInTime = seq > (webhook?.liveAfter ?? record.after) && recordedAt <= (end?.at ?? recordedAt);
  if (!isInTime && !isOwed && !delivery) return as("unwatched", hint("matched", "It did not watch then."));

  const verdict: Verdict = goesTo(kind, subject, event) ? verdictOn(event) : { answer: "no", reason: "to" };
  const hidden = hiddenFate(kind, event, verdict);
  if (hidden) return hidden;
  if (!matches(watch, subject, event)) {
    const remedy = "If they want these, have the client watch with other arguments, or with none.";
    const fate = skipsAsOwn(watch, subject, event) ? "own" : "filtered";
    return as(fate, problem("matched", mismatchOf(watch, event), remedy));
  }
  if (verdict.answer === "skipped")
    return as("skipped", problem("allowed", SKIPS[verdict.reason], "They are told of a gap."));
  const withheldAt = withheld.at(record.connectionId, seq) ?? (delivery?.state === "refused" && delivery.at);
  if (withheldAt) {
    const text = `They could see it when it was recorded, and no longer could at its turn, ${when(withheldAt, now)}.`;
    return as("withheld", problem("allowed", text, followsTheApp(kind)));
  }
  if (seq <= (pauses.lastDiscard(kind.name)?.throughSeq ?? 0))
    return as("discarded", problem("sent", SKIPS.discarded, "The next event will be sent."));
  if (verdict.answer === "open")
    return as("undecided", hint("allowed", "It is not known yet whether they may see it."));
  if (end)
    return as("cancelled", problem("sent", `The watch is over. ${endInWords(end, now)}`, SUBSCRIBE_AGAIN));
  if (webhook ? !isOwed : [...(record.sent ?? [])].some((later) => later > seq))
    return as("unrecorded", hint("sent", "There is no record that it was sent, and it is not waiting."));
  return as("waiting", waitingFinding(record, now));
}

/** Whether an event still waits for its first attempt. */
function isQueued({ queuedThrough }: Evidence, webhook: SubscriptionStanding, seq: number): boolean {
  const backlog: Range[] = JSON.parse(webhook.backlog);
  const isUnoffered = webhook.overAt === null && seq > Math.max(queuedThrough, webhook.liveAfter);
  return isUnoffered || backlog.some(({ after, through }) => seq > after && seq <= through);
}

function waitingFinding({ webhook, isIdle, activeAt }: WatchRecord, now: number): Finding {
  if (!webhook)
    return (isIdle ? problem : hint)("sent", `The client last asked ${when(activeAt, now)}.`, ASK_AGAIN);
  if (!webhook.lastError) return hint("sent", "It is waiting to be sent.");
  const text = `It waits behind others that fail: ${failureInWords(webhook.lastError)}.`;
  return problem("sent", text, receiverRemedy(webhook.lastError));
}

/** For a delivery that was made, is being retried, or was lost. */
export function deliveryFate({ store, now }: Evidence, { webhook }: WatchRecord, delivery: Delivery): Fate {
  const { subscriptionId, seq, state, outcome, status, error, at } = delivery;
  const answer = `${status ? `HTTP ${status}` : failureInWords(error ?? "no answer")}, ${when(at, now)}`;
  const step = outcome === "expired" ? "sent" : "acknowledged";
  if (state === "delivered")
    return as("sent", ok(step, `The receiver answered ${answer}. The rest is on the client's side.`));
  if (state === "lost") {
    const text =
      outcome === "expired"
        ? "It passed retentionDays unsent, or the app could not be asked about it."
        : `It was given up: ${answer}.`;
    const remedy = `${error ? receiverRemedy(error) : "The client is told of a gap."} /admin/deliveries can send it again.`;
    return as("lost", problem(step, text, remedy));
  }
  const retry = store.table("outbox").find({ subscriptionId, kind: "event", seq });
  const dueAt = Math.max(retry?.dueAt ?? 0, webhook?.throttledUntil ?? 0);
  const next = `The next attempt is ${dueAt > now ? when(dueAt, now) : "due"}.`;
  const remedy =
    outcome === "throttled"
      ? "The receiver asked for a pause. Nothing is lost. If it goes on, look at its rate limit."
      : receiverRemedy(error);
  return as("retrying", problem(step, `Last answer: ${answer}. ${next}`, remedy));
}

/** Why an event does not match, as a sentence. It names only the values that the watch filters by. */
function mismatchOf(watch: Watch, event: LoggedEvent): string {
  const { kind, filters, except, words, addressees } = watch;
  const { data, addressee } = event;
  if (addressee !== null && !addressees.has(addressee))
    return `It is addressed to ${addressee}, which the watch's "${kind.addressee?.field}" does not name.`;
  const valuesWhere = (list: Watch["filters"], isListed: boolean): string =>
    [...list]
      .filter(([field, values]) => hasValue(event, field, values) === isListed)
      .map(([field]) => `${field} ${clipped(JSON.stringify(data[field] ?? null), 100)}`)
      .join(" and ");
  const [unlisted, excepted] = [valuesWhere(filters, false), valuesWhere(except, true)];
  if (unlisted) return `It has ${unlisted}.`;
  if (excepted) return `It has ${excepted}, which the watch's "except" leaves out.`;
  if (!mayHoldWords(watch, event)) return `It lacks a word of the watch's "text", "${words.join(" ")}".`;
  if (!watch.includeOwn && event.cause?.by === watch.connectionId)
    return "It was caused by this connection's own write, and the watch lacks includeOwn.";
  return "It is their own doing, and the watch has skipOwn.";
}
