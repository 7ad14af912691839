// The first half of one item's trace: did Wakeline see it, and did it become an event? The same for everybody.
import { type SqlBool, sql } from "kysely";
import { meaningOf, rowKeyOf } from "../../detect/rows/judge.ts";
import { RowState, type SeenRow } from "../../detect/snapshot.ts";
import { UsageError } from "../../runtime/errors.ts";
import { parseJson } from "../../runtime/json.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { RowKey } from "../../source/detection.ts";
import { heldEvents, keyColumnsOf, rejectedRows } from "../events.ts";
import { type Finding, hint, ok, problem, when } from "../finding.ts";
import { equal, findPage, select } from "../query.ts";
import { floodRemedy, SEE_REJECTED } from "../remedies.ts";
import type { Evidence } from "./evidence.ts";

const SHOWN_EVENTS = 3;

/** What the detector recorded of a row → why the log has no event of it. */
const OUTCOMES = {
  baseline: "It was there before Wakeline first ran this query.",
  unmatched: 'Its latest change matched no rule in "changes".',
  event: "Its latest change was found, and has since passed retentionDays or been discarded.",
  unknown: "An earlier version of Wakeline read it, and kept no record of what came of that.",
};

interface Item {
  kind: EventKind;
  key: RowKey;
  /** The key as events carry it. */
  rowKey: string;
  /** The key as the snapshot has it, in the types of the host's columns. */
  identity: string;
  /** The SQL condition that an event is about it. */
  isMeant: ReturnType<typeof sql<SqlBool>>;
}

/** `latest` is the event of its latest change, if that is in the log. `earlier` are those before, newest first. */
export async function findItem(evidence: Evidence, kind: EventKind, text: string) {
  const item = await parseItem(evidence, kind, text);
  // In the order in which a change travels, so that one which moves on meanwhile is not missed.
  const [row] = select(evidence.store, (db) =>
    db.selectFrom("seenRows").selectAll().where(isKeptAs(item)).orderBy("id", "desc").limit(1),
  );
  const pending = pendingChange(evidence, item);
  const events = await eventsOf(evidence, item);
  const [latest, ...earlier] = events;

  const seen = ok("seen", kind.detect ? "Wakeline has read its row." : "The app pushed it.");
  const stop = pending ?? pendingRemoval(evidence, row) ?? rejectionOf(evidence, item, latest?.recordedAt);
  if (stop) return { findings: [seen, stop], earlier: events };
  if (latest) {
    const since = row?.outcome === "unmatched" ? ` ${OUTCOMES.unmatched}` : "";
    const recorded = ok(
      "recorded",
      `It became ${latest.id}, ${when(latest.recordedAt, evidence.now)}.${since}`,
    );
    return { findings: [seen, recorded], latest, earlier };
  }
  if (!row) return { findings: [await unseen(evidence, item)], earlier };
  const noEvent = problem("recorded", OUTCOMES[row.outcome ?? "baseline"], "Try with a new change.");
  return { findings: [seen, noEvent], earlier };
}

/** `text` is an event id, a pushed item's id, or a row's key: its values with commas between, or a JSON list. */
async function parseItem({ host }: Evidence, kind: EventKind, text: string): Promise<Item> {
  const { name, detect } = kind;
  const columns = keyColumnsOf(kind);
  const isWhole = !detect || columns.length === 1 || text.startsWith("evt_");
  const list = parseJson(text);
  const parts = Array.isArray(list) ? list.map(String) : columns.length > 0 ? text.split(/, ?/) : [text];
  const key = isWhole ? [text] : parts;
  if (!isWhole && columns.length > 0 && key.length !== columns.length)
    throw new UsageError(`The key of ${name} is ${columns}. Give a value for each, with commas between.`);

  let identity: unknown[] = key;
  // A decimal or a date can be written in several ways, and the column's type says which are the same.
  if (detect && detect.mode !== "custom" && key.some((part) => /\d[.-]\d/.test(part))) {
    await host.ask(async () => detect.table?.describe());
    identity = columns.map((column, at) => meaningOf(detect, column, key[at]));
  }
  const [field, rowKey] = [itemField(kind), JSON.stringify(key)];
  // Looking for the text first spares most pushed events the parsing.
  const isMeant = sql<SqlBool>`(rowKey = ${rowKey} OR id = ${text} OR rowKey IS NULL
    AND instr(data, ${JSON.stringify(text).slice(1, -1)}) AND CAST(data ->> ${field ? `$."${field}"` : null} AS TEXT) = ${text})`;
  return { kind, key, rowKey, identity: JSON.stringify(identity), isMeant };
}

/** A pushed event has no key, so its item is named by the payload field that its reading tool takes. */
function itemField({ itemColumns, confirmedBy, fields }: EventKind): string | undefined {
  const candidates = [...itemColumns, ...Object.keys(confirmedBy?.input.shape ?? {}), "id"];
  return candidates.find((name) => name in fields);
}

/** Its own events, and those that it was folded into. Newest first. */
async function eventsOf({ store, log }: Evidence, { kind: { name }, rowKey, isMeant }: Item) {
  const folded = store.table("foldedRows").all({ name, rowKey });
  const isFolded = sql`seq IN (SELECT value FROM json_each(${JSON.stringify(folded.map(({ seq }) => seq))}))`;
  const { items } = await findPage(store, "events", { rows: SHOWN_EVENTS }, (db) =>
    db.selectFrom("events").select("seq").where(sql<SqlBool>`name = ${name} AND (${isMeant} OR ${isFolded})`),
  );
  return items.flatMap(({ seq }) => log.get(seq) ?? []);
}

/** The condition that a row of the snapshot is the item's. An append may remember a row under its key and its cursor. */
function isKeptAs({ kind: { name, detect }, identity }: Item) {
  return sql<SqlBool>`typeId = (SELECT id FROM checkpoints WHERE name = ${name} AND mode = ${detect?.mode ?? null})
    AND key BETWEEN ${`${identity.slice(0, -1)},`} AND ${identity}`;
}

/** A change of it that was found, and has not reached the log. */
function pendingChange({ store, now }: Evidence, item: Item): Finding | undefined {
  const { kind, rowKey, isMeant } = item;
  const { name } = kind;
  const [held] = select(store, (db) =>
    db.selectFrom(heldEvents(db)).selectAll().where(equal({ name })).where(isMeant).orderBy("rowid", "desc"),
  );
  if (held?.state === "held") {
    const text = `It is held with a flood of events that began ${when(held.recordedAt, now)}.`;
    return problem("recorded", text, floodRemedy(name, "--held "));
  }
  if (held?.state === "discarded")
    return problem("recorded", "It was held with a flood, and discarded.", "That cannot be undone.");
  const untraced = store.table("untracedEvents").all({ name });
  if (held || untraced.some(({ event }) => JSON.parse(event).rowKey === rowKey))
    return hint("recorded", "It is on its way into the log.");

  const folded = store.table("foldedRows").find({ name, rowKey, seq: 0 });
  const fold = folded && store.table("folds").find({ name, groupKey: folded.groupKey });
  if (fold) return hint("recorded", `It is folded into one event with others, ${when(fold.endsAt, now)}.`);

  const [resting] = select(store, (db) => db.selectFrom("restingRows").select("since").where(isKeptAs(item)));
  return resting && hint("recorded", `It changed ${when(resting.since, now)}, and waits for settleSeconds.`);
}

function pendingRemoval({ now }: Evidence, row?: SeenRow): Finding | undefined {
  if (row?.rangeId !== RowState.waiting) return undefined;
  const left = `It left the query ${when(row.leftAt ?? now, now)}, with many other rows.`;
  return hint("recorded", `${left} Its removal waits ten minutes or more, in case they return.`);
}

function rejectionOf({ store, now }: Evidence, { kind, rowKey }: Item, since?: number): Finding | undefined {
  const { name: event, detect } = kind;
  const newestFirst = store.prepare((db) => rejectedRows(db, { event, since }).orderBy("foundAt", "desc"));
  for (const { row: json, foundAt, reason } of newestFirst.iterate()) {
    const row = JSON.parse(json);
    const own =
      detect && detect.mode !== "custom" ? rowKeyOf(detect, row) : [`${row[itemField(kind) ?? ""]}`];
    if (JSON.stringify(own) !== rowKey) continue;
    const text = `Its row, found ${when(foundAt, now)}, could not become an event: ${reason}.`;
    return problem("recorded", text, SEE_REJECTED);
  }
}

async function unseen({ host }: Evidence, { kind, key }: Item): Promise<Finding> {
  const { detect, hook } = kind;
  if (!detect) {
    const field = itemField(kind);
    const text = `The log holds no event with this ${field ? `${field} or ` : ""}event id.`;
    const way = hook ? `/hooks/${hook.from}` : "/ingest or emit()";
    return problem("seen", text, `The app must push it, through ${way}. Look at the answer that it got.`);
  }
  const rows = await host.ask(async () => detect.locate?.([key]));
  if (!rows) return hint("seen", "Wakeline has no record of it.");
  if (rows[0]) return hint("seen", "The event's query returns it, and no sweep has reported it yet.");
  return problem(
    "seen",
    `The event's query returns no row with this ${keyColumnsOf(kind).join() || "key"}.`,
    'Check the key. If it is right, the query leaves the row out: "wakeline check" shows what it returns.',
  );
}
