// The first half of one item's trace: did Wakeline see it, and did it become an event? The same for everybody.
import { type SqlBool, sql } from "kysely";
import { meaningOf, rowKeyOf } from "../../detect/rows/judge.ts";
import { RowState, type SeenRow, Snapshot } from "../../detect/snapshot.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { RowKey } from "../../source/detection.ts";
import { heldEvents, keyColumnsOf, rejectedRows } from "../events.ts";
import { counted, type Finding, hint, ok, problem, when } from "../finding.ts";
import { equal, select } from "../query.ts";
import { floodRemedy, SEE_REJECTED } from "../remedies.ts";
import type { Evidence } from "./evidence.ts";

const SHOWN_EVENTS = 3;

interface Item {
  kind: EventKind;
  key: RowKey;
  /** The key as the snapshot has it, in the types of the host's columns. */
  identity: string;
  /** The SQL condition that an event is about it. */
  isMeant: ReturnType<typeof sql<SqlBool>>;
}

/** `latest` is the event of its latest change, if that is in the log. `earlier` are those before, newest first. */
export async function findItem(evidence: Evidence, kind: EventKind, text: string) {
  const item = await parseItem(evidence, kind, text);
  const events = eventsOf(evidence, item);
  const [latest] = events;
  const known = inSnapshot(evidence, item);
  const seen = ok("seen", kind.detect ? "Wakeline has read its row." : "The app pushed it.");
  const pending = pendingChange(evidence, item, known) ?? rejectionOf(evidence, item, latest?.recordedAt);
  if (pending) return { findings: [seen, pending], earlier: events };
  if (latest) {
    const recorded = ok("recorded", `It became ${latest.id}, ${when(latest.recordedAt, evidence.now)}.`);
    return { findings: [seen, recorded], latest, earlier: events.slice(1) };
  }
  return { findings: known ? [seen, noEvent(evidence, kind)] : [await unseen(evidence, item)], earlier: [] };
}

/** `text` is an event id, a pushed item's id, or a row's key: its values with commas between, or a JSON list. */
async function parseItem({ host, access }: Evidence, kind: EventKind, text: string): Promise<Item> {
  const { name, detect } = kind;
  const columns = keyColumnsOf(kind);
  const isWhole = !detect || columns.length === 1 || text.startsWith("evt_");
  const key = isWhole ? [text] : (listIn(text) ?? (columns.length > 0 ? text.split(/, ?/) : [text]));
  if (!isWhole && columns.length > 0 && key.length !== columns.length)
    throw new UsageError(`The key of ${name} is ${columns}. Give a value for each, with commas between.`);

  let identity: unknown[] = key;
  // A decimal or a date can be written in several ways, and the column's type says which are the same.
  if (detect && detect.mode !== "custom" && key.some((part) => /\d[.-]\d/.test(part))) {
    await host.ask(() => access.ask(async () => (await detect.table?.describe()) ?? {}));
    identity = columns.map((column, at) => meaningOf(detect, column, key[at]));
  }
  const field = itemField(kind);
  const isMeant = sql<SqlBool>`(rowKey = ${JSON.stringify(key)} OR id = ${text}
    OR rowKey IS NULL AND CAST(data ->> ${field ? `$."${field}"` : null} AS TEXT) = ${text})`;
  return { kind, key, identity: JSON.stringify(identity), isMeant };
}

function listIn(text: string): string[] | undefined {
  try {
    const list: unknown = JSON.parse(text);
    return Array.isArray(list) ? list.map(String) : undefined;
  } catch {
    return undefined;
  }
}

/** A pushed event has no key, so its item is named by the payload field that its reading tool takes. */
function itemField({ itemColumns, confirmedBy, fields }: EventKind): string | undefined {
  const candidates = [...itemColumns, ...Object.keys(confirmedBy?.input.shape ?? {}), "id"];
  return candidates.find((name) => name in fields);
}

/** Its own events, and those that it was folded into. Newest first. */
function eventsOf({ store, log }: Evidence, { kind: { name }, key, isMeant }: Item) {
  const found = select(store, (db) => {
    const folded = db
      .selectFrom("foldedRows")
      .select("seq")
      .where(equal({ name, rowKey: JSON.stringify(key) }));
    return db
      .selectFrom("events")
      .select("seq")
      .where("name", "=", name)
      .where(sql<SqlBool>`(${isMeant} OR seq IN ${folded})`)
      .orderBy("seq", "desc")
      .limit(SHOWN_EVENTS);
  });
  return found.flatMap(({ seq }) => log.get(seq) ?? []);
}

/** A change of it that was found, and has not reached the log. */
function pendingChange({ store, now }: Evidence, item: Item, known?: SeenRow): Finding | undefined {
  const { kind, key, identity, isMeant } = item;
  const { name } = kind;
  const [held] = select(store, (db) =>
    db
      .selectFrom(heldEvents(db))
      .selectAll()
      .where("name", "=", name)
      .where(isMeant)
      .orderBy("rowid", "desc"),
  );
  if (held?.state === "held") {
    const text = `It is held with a flood of events that began ${when(held.recordedAt, now)}.`;
    return problem("recorded", text, floodRemedy(name, "--held "));
  }
  if (held?.state === "discarded")
    return problem("recorded", "It was held with a flood, and discarded.", "That cannot be undone.");
  if (held) return hint("recorded", "It is on its way into the log.");

  const folded = store.table("foldedRows").find({ name, rowKey: JSON.stringify(key), seq: 0 });
  const fold = folded && store.table("folds").find({ name, groupKey: folded.groupKey });
  if (fold) return hint("recorded", `It is folded into one event with others, ${when(fold.endsAt, now)}.`);

  const [resting] = select(store, (db) =>
    db
      .selectFrom("restingRows")
      .innerJoin("checkpoints", "checkpoints.id", "typeId")
      .select("since")
      .where("name", "=", name)
      .where(sql<SqlBool>`(key = ${identity} OR instr(key, ${withCursor(identity)}) = 1)`),
  );
  if (resting)
    return hint("recorded", `It changed ${when(resting.since, now)}, and waits for settleSeconds.`);

  if (known?.rangeId !== RowState.waiting) return undefined;
  const left = `It left the query ${when(known.leftAt ?? now, now)}, with many other rows.`;
  return hint("recorded", `${left} Its removal waits ten minutes or more, in case they return.`);
}

function rejectionOf({ store, now }: Evidence, { kind, key }: Item, since?: number): Finding | undefined {
  const { name, detect } = kind;
  const newestFirst = store.prepare((db) =>
    rejectedRows(db, { event: name, since }).orderBy("foundAt", "desc"),
  );
  for (const { row: json, foundAt, reason } of newestFirst.iterate()) {
    const row = JSON.parse(json);
    const own =
      detect && detect.mode !== "custom" ? rowKeyOf(detect, row) : [`${row[itemField(kind) ?? ""]}`];
    if (JSON.stringify(own) !== JSON.stringify(key)) continue;
    const text = `Its row, found ${when(foundAt, now)}, could not become an event: ${reason}.`;
    return problem("recorded", text, SEE_REJECTED);
  }
}

/** An append remembers a row under its key followed by its cursor. This is how such an entry begins. */
function withCursor(identity: string): string {
  return `${identity.slice(0, -1)},`;
}

function inSnapshot({ store }: Evidence, { kind: { name, detect }, identity }: Item): SeenRow | undefined {
  const snapshot = new Snapshot(store, name);
  if (!detect || !snapshot.checkpoint(detect.mode)) return undefined;
  const start = withCursor(identity);
  return snapshot.find(identity) ?? snapshot.after(start, 1).find(({ key }) => key.startsWith(start));
}

/** Nothing records why a row that was read made no event. This lists the ways that the records do not rule out. */
function noEvent({ pauses, log, settings }: Evidence, { name, detect }: EventKind): Finding {
  const ways = [
    "it was there before Wakeline first ran this query",
    detect?.mode === "diff" && 'none of its changes matched a rule in "changes"',
    pauses.lastDiscard(name)?.heldDroppedAt && "it was discarded with a flood",
    log.tail > 0 && `its event is older than ${counted(settings.retentionDays, "day")}`,
  ];
  const text = `The log holds no event of it: ${ways.filter(Boolean).join(", or ")}.`;
  return problem("recorded", text, "Try with a new change.");
}

async function unseen({ host, access }: Evidence, { kind, key }: Item): Promise<Finding> {
  const { detect, hook } = kind;
  if (!detect) {
    const field = itemField(kind);
    const remedy = `The app must push it, through ${hook ? `/hooks/${hook.from}` : "/ingest or emit()"}. Look at the answer that it got.`;
    return problem(
      "seen",
      `The log holds no event with this ${field ? `${field} or ` : ""}event id.`,
      remedy,
    );
  }
  const locate = async () => (await detect.locate?.([key])) ?? [];
  const rows = detect.locate && (await host.ask(() => access.ask(locate)));
  if (!rows) return hint("seen", "Wakeline has no record of it.");
  if (rows[0]) return hint("seen", "The event's query returns it, and no sweep has reported it yet.");
  return problem(
    "seen",
    `The event's query returns no row with this ${keyColumnsOf(kind).join() || "key"}.`,
    'Check the key. If it is right, the query leaves the row out: "wakeline check" shows what it returns.',
  );
}
