// One current watch: a count of what became of the latest events, and the faults that those records show.
import { recordedNeeds } from "../../feed/access/check.ts";
import type { Verdict } from "../../feed/access/verdicts.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import { matches, namedIds, type Watch } from "../../feed/watch.ts";
import { clipped, counted, type Finding, hint, ok, problem, when } from "../finding.ts";
import { failureInWords, followsTheApp, remedyFor, SUBSCRIBE_AGAIN } from "../remedies.ts";
import type { Evidence } from "./evidence.ts";
import { deliveryFate, FATES, type Fate, fateOf, hiddenFinding, verdictOn } from "./fate.ts";
import type { WatchRecord } from "./watches.ts";

/** The count ends at this many events, or at this many that had to be read whole. */
const RECENT = { events: 10_000, read: 1000 };
/** Fewer refusals in a row than this are what another team's work looks like. */
const NOTABLE_RUN = 3;

type Entry = Fate & { event: LoggedEvent; verdict: Verdict };

/** `siblings` are all of their current watches. */
export function watchFindings(evidence: Evidence, record: WatchRecord, siblings: WatchRecord[]): Finding[] {
  const { now } = evidence;
  const { watch, webhook, startedAt, activeAt } = record;
  if (!watch)
    return [
      problem("filter", "Its arguments do not fit this config.", `Reload the config. ${SUBSCRIBE_AGAIN}`),
    ];
  const entries = [...latestOf(evidence, record, watch)];
  const withFate = (...fates: Fate["fate"][]): Entry[] => entries.filter(({ fate }) => fates.includes(fate));
  const about = (entry: Entry | undefined, step: string, status: Finding["status"]): Finding[] =>
    entry ? [{ step, status, text: `${nameOf(entry.event)}: ${entry.text}`, remedy: entry.remedy }] : [];

  const [latest] = withFate("withheld", "discarded", "skipped", "waiting", "retrying", "lost", "sent");
  const [waiting, ...more] = withFate("waiting");
  const state = webhook
    ? ok(
        "lease",
        `It began ${when(startedAt, now)}, and runs out ${when(webhook.expiresAt, now)} unless refreshed.`,
      )
    : ok("asked", `The client last asked ${when(activeAt, now)}.`);
  const owed = waiting && { ...waiting, text: `It is owed ${counted(more.length + 1, "event")}.` };
  return [
    countFinding(entries),
    owed && !webhook
      ? { ...state, status: owed.status, text: `${state.text} ${owed.text}`, remedy: owed.remedy }
      : state,
    ...scopeFindings(watch, entries),
    ...filterFindings(evidence, record, entries, siblings),
    ...about(withFate("undecided").at(-1), "unasked", "hint"),
    ...(latest?.step === "allowed" ? about(latest, "withheld", "hint") : []),
    ...(latest?.fate === "discarded" ? about(latest, "discarded", "problem") : []),
    ...about(withFate("sent")[0], "delivered", "ok"),
    ...attemptFindings(evidence, record),
    ...(owed && webhook ? [hint("retry", owed.text)] : []),
  ];
}

/** Newest first. */
function* latestOf(evidence: Evidence, record: WatchRecord, watch: Watch): Iterable<Entry> {
  const { kind } = watch;
  let read = 0;
  for (const row of evidence.records.newestEvents.all({ ...record, limit: RECENT.events })) {
    const bare = { ...row, scope: JSON.parse(row.scope), data: {} };
    const verdict = verdictOn(evidence, bare);
    const hidden = hiddenFinding(kind, bare, verdict);
    const event = hidden ? bare : evidence.core.log.get(row.seq);
    if (!event || (!hidden && read++ === RECENT.read)) return;
    yield {
      ...(hidden ? { ...hidden, fate: "hidden" } : fateOf(evidence, record, watch, event)),
      event,
      verdict,
    };
  }
}

/** How many of the latest events they may not see. */
function runOf(entries: Entry[]): number {
  const end = entries.findIndex(({ fate }) => fate !== "hidden");
  return end < 0 ? entries.length : end;
}

function countFinding(entries: Entry[]): Finding {
  if (entries.length === 0)
    return hint(
      "recorded",
      "No event has been recorded since it began.",
      "If one was expected, ask about that item by its key.",
    );
  const run = runOf(entries);
  const parts = Object.entries(FATES).flatMap(([fate, words]) => {
    const count = entries.filter((entry) => entry.fate === fate).length;
    const inARow = fate === "hidden" && run > 1 ? ` (the last ${run.toLocaleString("en")} in a row)` : "";
    return count > 0 || fate === "sent" ? `${count.toLocaleString("en")} ${words}${inARow}` : [];
  });
  return ok("recorded", `Of the last ${counted(entries.length, "event")}: ${parts.join(", ")}.`);
}

/** A scope is the cause only if the verdicts show that they held it and lost it, and nothing has been theirs since. */
function scopeFindings(watch: Watch, entries: Entry[]): Finding[] {
  const { kind } = watch;
  // Subscribing is refused unless every id that the arguments name is held.
  const held = new Set(namedIds(watch).map(({ need }) => need.join(" ")));
  const lost = new Set<string>();
  let isCutOff = false;
  for (const { event, verdict } of entries.toReversed()) {
    const needs = recordedNeeds(kind, { ...event, data: undefined })
      .map((need) => need.join(" "))
      .join(" and ");
    if (verdict.answer === "yes") {
      held.add(needs);
      lost.delete(needs);
      isCutOff = false;
    } else if (verdict.answer === "no" && verdict.reason === "scope" && held.delete(needs)) {
      lost.add(needs);
      isCutOff = true;
    }
  }
  const run = runOf(entries);
  const loss =
    lost.size > 0 ? `They held ${clipped([...lost].join(", "), 100)}, and have been refused it since. ` : "";
  const [latest] = entries;
  const isNotable = latest && run >= (isCutOff ? 1 : Math.min(NOTABLE_RUN, entries.length));
  const refused = isNotable
    ? `They may not see the last ${counted(run, "event")}. ${nameOf(latest.event)}: ${latest.text}`
    : "";
  const text = (loss + refused).trim();
  return text ? [(isCutOff ? problem : hint)("scope", text, followsTheApp(kind))] : [];
}

/** A filter is the cause only if it has never let an event through, and no other watch takes what it leaves. */
function filterFindings(
  { subject }: Evidence,
  { webhook, sent }: WatchRecord,
  entries: Entry[],
  siblings: WatchRecord[],
): Finding[] {
  const isTaken = ({ event }: Entry): boolean =>
    siblings.some(({ watch }) => watch && matches(watch, subject, event));
  const filtered = entries.filter(({ fate }) => fate === "filtered");
  const [latest] = filtered;
  const hasPassed = entries.some(({ fate }) => !["unwatched", "hidden", "own", "filtered"].includes(fate));
  if (!latest || hasPassed || filtered.some(isTaken)) return [];
  const text = `Its arguments let none of the latest events through. ${nameOf(latest.event)}: ${latest.text}`;
  return [(webhook?.lastDeliveryAt || sent?.size ? hint : problem)("filter", text, latest.remedy as string)];
}

/** From the whole delivery log, since a lost event can be older than the count. */
function attemptFindings(evidence: Evidence, record: WatchRecord): Finding[] {
  const { webhook } = record;
  if (!webhook) return [];
  const findings = evidence.records.undelivered.all(webhook).map((latest) => {
    const { fate, text, remedy } = deliveryFate(evidence, record, latest);
    const name = nameOf(evidence.core.log.get(latest.seq));
    return problem(
      "attempts",
      `${counted(latest.count, "event")} ${FATES[fate]}. ${name}: ${text}`,
      remedy as string,
    );
  });
  const { lastError } = webhook;
  if (findings.length > 0 || !lastError) return findings;
  return [
    problem("attempts", `The last attempt failed: ${failureInWords(lastError)}.`, remedyFor(lastError)),
  ];
}

/** As in "Item 41". Both names can be given to --key. */
function nameOf(event: LoggedEvent | undefined): string {
  if (!event) return "One that has left the log";
  return event.rowKey === null ? event.id : `Item ${clipped(JSON.parse(event.rowKey).join(","), 80)}`;
}
