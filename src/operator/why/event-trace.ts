// The second half of one item's trace: was its event allowed for this person, and did each of their watches match
// it, send it and have it acknowledged? A problem here is a final answer. What is only waiting is a hint.

import { recordedNeeds } from "../../feed/access/check.ts";
import { goesTo, hasLostRow, type LoggedEvent } from "../../feed/event.ts";
import { matches } from "../../feed/watch.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { SubscriptionRecord } from "../../webhooks/subscriptions/subscription.ts";
import { counted, type Finding, hint, needsInWords, ok, problem, type Section, when } from "../finding.ts";
import { isQueued, mismatchOf } from "./current-watch.ts";
import { type Evidence, isRefusal } from "./evidence.ts";
import {
  ASK_AGAIN,
  answerOf,
  followsTheApp,
  OTHER_ARGUMENTS,
  remedyAfter,
  remedyFor,
  SUBSCRIBE_AGAIN,
} from "./remedies.ts";
import { findingsIn, softened } from "./report.ts";
import { endInWords, isLeftBehind, isUnfetched, titleOf, type WatchRecord } from "./watches.ts";

const FROM_NOW_ON = "A watch gets the events from its start on.";
const SKIPPED = {
  not_reading: "It was recorded before they began to read.",
  filtered: "None of their watches wanted it when it was recorded, so the app was not asked.",
  bad_argument: "Its row cannot be put into the request that asks the app. The log says why.",
  discarded: "The operator discarded it.",
  key_edited: "Its type's key has been edited since, so nobody can tell where its row is now.",
  no_answer: "The app left the question about it unanswered for an hour.",
};

export interface Trace {
  title: string;
  sections: Section[];
  /** The finding that says that it reached a client, if it did. */
  arrival: Finding | undefined;
}

export async function traceEvent(
  evidence: Evidence,
  kind: EventKind,
  event: LoggedEvent,
  watches: WatchRecord[],
): Promise<Trace> {
  const { subject, now } = evidence;
  const change = kind.detect?.mode === "diff" ? `, ${event.data.change}` : "";
  const title = `${event.id}${change}, ${when(event.recordedAt, now)}`;
  const open = watches.filter((watch) => wasOpenFor(evidence, watch, event));
  const matching = open.filter(({ watch }) => watch && matches(watch, subject, event));
  const sent = matching.map((watch) => {
    const findings = [
      ok("matched", "It asks for this event."),
      ...sendingFindings(evidence, kind, watch, event),
    ];
    const section = { title: titleOf(watch), findings };
    return isLeftBehind(watch, watches) ? softened(section) : section;
  });
  const arrival = findingsIn(sent).find(({ step, status }) => step === "acknowledged" && status === "ok");

  const allowed = arrival ? ok("allowed", "They could see it.") : await allowedFinding(evidence, kind, event);
  if (allowed.status === "problem") return { title, sections: [{ title, findings: [allowed] }], arrival };
  if (open.length === 0)
    return {
      title,
      sections: [{ title, findings: [allowed, unwatchedFinding(evidence, event, watches)] }],
      arrival,
    };

  const passed = open
    .filter((watch) => !matching.includes(watch))
    .map((record) => {
      const { watch } = record;
      const text = watch ? mismatchOf(watch, event) : "Its arguments do not fit this config.";
      const finding = matching.length > 0 ? hint("matched", text) : problem("matched", text, OTHER_ARGUMENTS);
      return { title: titleOf(record), findings: [finding] };
    });
  return { title, sections: [{ title, findings: [allowed] }, ...sent, ...passed], arrival };
}

function wasOpenFor(
  evidence: Evidence,
  { after, end, subscription }: WatchRecord,
  event: LoggedEvent,
): boolean {
  const { seq, recordedAt } = event;
  if (seq > after && recordedAt <= (end?.at ?? recordedAt) && end?.reason !== "replaced") return true;
  // A replay reaches back to before it began.
  if (!subscription) return false;
  const { id } = subscription;
  const { records } = evidence;
  const isOwed =
    !end &&
    (isQueued(evidence, subscription, seq) || records.retries.all({ id }).some((row) => row.seq === seq));
  return isOwed || records.attemptsAt.get({ id, seq }) !== undefined;
}

async function allowedFinding(evidence: Evidence, kind: EventKind, event: LoggedEvent): Promise<Finding> {
  if (kind.to && !goesTo(kind, evidence.subject, event))
    return problem(
      "allowed",
      `By its type's "to", it goes only to the subject in ${kind.to}: ${event.data[kind.to] ?? "nobody"}.`,
      'If others should get it too, declare an event without "to".',
    );
  const then = evidence.verdictThen(kind.name)(event);
  const needs = needsInWords(kind, event).join(" and ");
  const isLost = then?.answer === "yes" && evidence.subject !== null && hasLostRow(kind, event);
  const skipped = then?.answer === "skipped" ? then.reason : isLost && "key_edited";
  if (skipped) return problem("allowed", `${SKIPPED[skipped]} They are told of a gap.`, followsTheApp(kind));
  if (then && (then.answer === "no" || isRefusal(then))) {
    const app = kind.confirmedBy && `the app to allow ${kind.tool}`;
    const needed = [needs, app].filter(Boolean).join(" and ");
    const text = `They could not see it when it was recorded${needed && `: it needs ${needed}`}.`;
    return problem("allowed", text, followsTheApp(kind));
  }
  const visible = await evidence.visibleNow(kind, [event]);
  if (!visible) return hint("allowed", "Whether they may see it now cannot be asked. It waits meanwhile.");
  const wasAllowed = then?.answer === "yes";
  if (visible.length > 0)
    return ok("allowed", `They ${wasAllowed ? "could see it then, and " : ""}can see it now.`);

  const held = await evidence.keepHeld([event], (one) => recordedNeeds(kind, one));
  let reason = `it needs ${needs}`;
  if (held?.length)
    reason = kind.confirmedBy
      ? `the app refuses them ${kind.tool} for it`
      : "it has moved out of their reach";
  const text = `They ${wasAllowed ? "could see it when it was recorded, but cannot" : "cannot see it"} now: ${reason}.`;
  return problem("allowed", text, followsTheApp(kind));
}

function unwatchedFinding(
  { subject, now }: Evidence,
  { recordedAt }: LoggedEvent,
  watches: WatchRecord[],
): Finding {
  if (subject === null && watches.length === 0)
    return hint("sent", "There is no webhook for it. A workspace key's polls and streams are not recorded.");
  const ends = watches.flatMap(({ end }) => (end && end.at < recordedAt ? end : []));
  const last = ends.sort((a, b) => a.at - b.at).at(-1);
  const next = watches.find(({ startedAt }) => startedAt >= recordedAt);
  const words = [
    "They had no watch on this event when it was recorded.",
    last && `There was one before. ${endInWords(last, now)}`,
    next && `The next began ${when(next.startedAt, now)}.`,
  ];
  return problem(
    "matched",
    words.filter(Boolean).join(" "),
    watches.some(({ end }) => !end) ? FROM_NOW_ON : `${FROM_NOW_ON} Have them start one.`,
  );
}

function sendingFindings(
  evidence: Evidence,
  kind: EventKind,
  watch: WatchRecord,
  event: LoggedEvent,
): Finding[] {
  const { subscription } = watch;
  if (subscription) return webhookFindings(evidence, kind, watch, subscription, event);
  const asked = `The client last asked ${when(watch.activeAt, evidence.now)}`;
  if (isUnfetched(watch, event))
    return [(watch.isIdle ? problem : hint)("sent", `${asked}, before it was recorded.`, ASK_AGAIN)];
  return [
    hint(
      "sent",
      `${asked}. Any request with a cursor from before this event gets it; which did is not recorded.`,
    ),
  ];
}

function webhookFindings(
  evidence: Evidence,
  kind: EventKind,
  { end }: WatchRecord,
  subscription: SubscriptionRecord,
  { seq, name, recordedAt }: LoggedEvent,
): Finding[] {
  const { core, records, now } = evidence;
  const { id, lastError, throttledUntil } = subscription;
  const retry = records.retries.all({ id }).find((row) => row.seq === seq);
  const attempts = records.attemptsAt.all({ id, seq });
  const posts = attempts.filter(({ outcome }) => outcome !== "refused" && outcome !== "expired");
  const [last] = attempts;
  const sent = posts[0]
    ? [ok("sent", `${counted(posts.length, "attempt")}, the last ${when(posts[0].at, now)}.`)]
    : [];
  const step = posts[0] ? "acknowledged" : "sent";
  const ending = (text: string, remedy: string): Finding[] => [...sent, problem(step, text, remedy)];

  const delivered = posts.find(({ outcome }) => outcome === "delivered");
  if (delivered) {
    const text = `The receiver answered ${answerOf(delivered)}, ${when(delivered.at, now)}. The rest is on the client's side.`;
    return [...sent, ok("acknowledged", text)];
  }
  if (!end && (retry || isQueued(evidence, subscription, seq))) {
    const dueAt = Math.max(retry?.dueAt ?? 0, throttledUntil ?? 0);
    const next = dueAt > now ? ` The next attempt is ${when(dueAt, now)}.` : "";
    if (posts[0]) return ending(`Last answer: ${answerOf(posts[0])}.${next}`, remedyAfter(posts[0]));
    if (lastError)
      return ending(`It waits behind others that fail: ${lastError}.${next}`, remedyFor(lastError));
    return [hint("sent", `It is waiting to be sent.${next}`)];
  }
  if (last?.outcome === "expired") return ending("It expired.", remedyAfter(last));
  if (last?.outcome === "gave_up" || last?.outcome === "declined")
    return ending(`It was given up: ${answerOf(last)}.`, remedyAfter(last));
  if (last?.outcome !== "refused") {
    if (seq <= (core.pauses.lastDiscard(name)?.throughSeq ?? 0))
      return ending("The operator discarded it.", "The next event will be sent.");
    if (end)
      return ending(
        `The subscription did not last. ${endInWords(end, now)}`,
        `${SUBSCRIBE_AGAIN} Its last cursor brings this event.`,
      );
    const oldest = records.oldestAttempt.get();
    if (oldest && oldest.id > 1 && oldest.at > recordedAt)
      return [hint("sent", "The delivery log no longer reaches back that far.")];
  }
  // A no at the first check leaves no record, and nothing else takes an event off a backlog without one.
  return ending("When its turn came, they could no longer see it, so it was dropped.", followsTheApp(kind));
}
