// One current watch: a count of what became of the latest events, and the faults that those records show.
import type { Verdict } from "../../feed/access/verdicts.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import { matches, namedIds, type Watch } from "../../feed/watch.ts";
import { undelivered } from "../deliveries.ts";
import { clipped, counted, type Finding, hint, needsInWords, ok, problem, when } from "../finding.ts";
import { select } from "../query.ts";
import { failureInWords, followsTheApp, receiverRemedy, SUBSCRIBE_AGAIN } from "../remedies.ts";
import type { Evidence } from "./evidence.ts";
import { deliveryFate, FATES, type Fate, fateOf, hiddenFate } from "./fate.ts";
import type { WatchRecord } from "./watches.ts";

/** The count goes back this many events, and reads the payloads of at most this many. */
const RECENT = { events: 10_000, read: 1000 };
/** Fewer refusals in a row than this get no hint, since another team's work causes that much. */
const NOTABLE_RUN = 3;
const RELOAD = `Reload the config. ${SUBSCRIBE_AGAIN}`;

/** One event of the count. Most are another team's, and of those only the latest is read and put into words. */
interface Entry {
  fate: Fate["fate"];
  verdict: Verdict;
  /** What it takes to get the event, as in "team 7". */
  needs: string;
  event?: LoggedEvent;
  finding?: Finding;
}

/** `siblings` are all of their current watches. */
export function watchFindings(evidence: Evidence, record: WatchRecord, siblings: WatchRecord[]): Finding[] {
  const { watch } = record;
  if (!watch) return [problem("filter", "Its arguments do not fit this config.", RELOAD)];
  const entries = evidence.store.read(() => [...latestOf(evidence, record, watch)]);
  const withFate = (...fates: Fate["fate"][]): Entry[] => entries.filter(({ fate }) => fates.includes(fate));
  const about = (entry: Entry | undefined, step: string, status: Finding["status"]): Finding[] =>
    entry ? [{ step, status, text: quoted(entry), remedy: entry.finding?.remedy }] : [];

  const [latest] = withFate("withheld", "discarded", "skipped", "waiting", "retrying", "lost", "sent");
  return [
    countFinding(entries),
    ...stateFindings(record, withFate("waiting"), evidence.now),
    ...scopeFindings(watch, entries),
    ...filterFindings(evidence, record, entries, siblings),
    ...about(withFate("undecided").at(-1), "unasked", "hint"),
    ...(latest?.finding?.step === "allowed" ? about(latest, "withheld", "hint") : []),
    ...(latest?.fate === "discarded" ? about(latest, "discarded", "problem") : []),
    ...about(withFate("sent")[0], "delivered", "ok"),
    ...attemptFindings(evidence, record),
  ];
}

/** Newest first. */
function* latestOf(evidence: Evidence, record: WatchRecord, watch: Watch): Iterable<Entry> {
  const { store, log, verdictOn } = evidence;
  const rows = select(store, (db) =>
    db
      .selectFrom("events")
      .select(["seq", "scope", "addressee"])
      .where("name", "=", record.name)
      .where("seq", ">", record.after)
      .orderBy("seq", "desc")
      .limit(RECENT.events),
  );
  let read = 0;
  for (const [index, { seq, scope, addressee }] of rows.entries()) {
    const verdict = verdictOn({ name: record.name, seq });
    const needs = needsInWords(watch.kind, { scope: JSON.parse(scope), addressee }).join(" and ");
    const isHidden = verdict.answer === "no";
    if (!isHidden && read++ === RECENT.read) return;
    const event = isHidden && index > 0 ? undefined : log.get(seq);
    const finding =
      event && (hiddenFate(watch.kind, event, verdict) ?? fateOf(evidence, record, watch, event));
    yield { fate: finding?.fate ?? "hidden", verdict, needs, event, finding };
  }
}

/** A webhook's lease, or when the client last asked, and how many events wait for it. */
function stateFindings({ webhook, startedAt, activeAt }: WatchRecord, waiting: Entry[], now: number) {
  const latest = waiting[0]?.finding;
  const owed = `It is owed ${counted(waiting.length, "event")}.`;
  if (webhook) {
    const lease = `It began ${when(startedAt, now)}, and runs out ${when(webhook.expiresAt, now)} unless refreshed.`;
    return latest ? [ok("lease", lease), hint("retry", owed)] : [ok("lease", lease)];
  }
  if (!latest) return [ok("asked", `The client last asked ${when(activeAt, now)}.`)];
  return [{ step: "asked", status: latest.status, text: `${latest.text} ${owed}`, remedy: latest.remedy }];
}

/** How many events in a row, counting back from the latest, they may not see. */
function runOf(entries: Entry[]): number {
  const end = entries.findIndex(({ fate }) => fate !== "hidden");
  return end < 0 ? entries.length : end;
}

function countFinding(entries: Entry[]): Finding {
  if (entries.length === 0) {
    const remedy = "If one was expected, ask about that item by its key.";
    return hint("recorded", "No event has been recorded since it began.", remedy);
  }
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
  // Subscribing is refused unless every id that the arguments name is held.
  const held = new Set(namedIds(watch).map(({ need }) => need.join(" ")));
  const lost = new Set<string>();
  let isCutOff = false;
  for (const { needs, verdict } of entries.toReversed()) {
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
  const refused = isNotable ? `They may not see the last ${counted(run, "event")}. ${quoted(latest)}` : "";
  const text = (loss + refused).trim();
  return text ? [(isCutOff ? problem : hint)("scope", text, followsTheApp(watch.kind))] : [];
}

/** A filter is the cause only if it has never let an event through, and no other watch takes what it leaves. */
function filterFindings(
  { subject }: Evidence,
  record: WatchRecord,
  entries: Entry[],
  siblings: WatchRecord[],
) {
  const { webhook, sent } = record;
  const isTaken = ({ event }: Entry): boolean =>
    siblings.some(({ watch }) => watch && event && matches(watch, subject, event));
  const filtered = entries.filter(({ fate }) => fate === "filtered");
  const [latest] = filtered;
  const hasPassed = entries.some(({ fate }) => !["unwatched", "hidden", "own", "filtered"].includes(fate));
  if (!latest || hasPassed || filtered.some(isTaken)) return [];
  const text = `Its arguments let none of the latest events through. ${quoted(latest)}`;
  const hasEverPassed = webhook?.lastDeliveryAt || sent?.size;
  return [(hasEverPassed ? hint : problem)("filter", text, latest.finding?.remedy as string)];
}

/** From the whole delivery log, since a lost event can be older than the count. */
function attemptFindings(evidence: Evidence, record: WatchRecord): Finding[] {
  const { webhook } = record;
  if (!webhook) return [];
  const findings = undelivered(evidence.store, webhook.id).map((latest) => {
    const { fate, ...finding } = deliveryFate(evidence, record, latest);
    const example = quoted({ event: evidence.log.get(latest.seq), finding });
    return {
      ...finding,
      step: "attempts",
      text: `${counted(latest.count, "event")} ${FATES[fate]}. ${example}`,
    };
  });
  if (findings.length > 0 || !webhook.lastError) return findings;
  const text = `The last attempt failed: ${failureInWords(webhook.lastError)}.`;
  return [problem("attempts", text, receiverRemedy(webhook.lastError))];
}

/** An event's finding after its name, such as "Item 41", which can be given to --key. */
function quoted({ event, finding }: Pick<Entry, "event" | "finding">): string {
  const item = event?.rowKey && `Item ${clipped(JSON.parse(event.rowKey).join(","), 80)}`;
  return `${item ?? event?.id ?? "One that has left the log"}: ${finding?.text}`;
}
