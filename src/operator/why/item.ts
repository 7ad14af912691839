// The first half of one item's trace: did Wakeline see it, and did it become an event? The same for everybody.
import { meaningOf, rowKeyOf } from "../../detect/rows/judge.ts";
import { RowState, type SeenRow, Snapshot } from "../../detect/snapshot.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { EventKind } from "../../source/catalog.ts";
import { keyColumns, type RowKey } from "../../source/detection.ts";
import { counted, type Finding, hint, ok, problem, when } from "../finding.ts";
import { MEND_ROW } from "../remedies.ts";
import type { Evidence } from "./evidence.ts";

const SHOWN_EVENTS = 3;

export interface TracedItem {
  findings: Finding[];
  /** Newest first. */
  events: LoggedEvent[];
  /** Its latest change is not among them. */
  hasNewer: boolean;
}

export async function findItem(evidence: Evidence, kind: EventKind, text: string): Promise<TracedItem> {
  const { core, records, now } = evidence;
  const key = parseKey(kind, text);
  const field = itemField(kind);
  const item = {
    name: kind.name,
    rowKey: JSON.stringify(key),
    id: text,
    path: field ? `$."${field}"` : null,
  };
  const events = records.eventsOfItem
    .all({ ...item, limit: SHOWN_EVENTS })
    .flatMap(({ seq }) => core.log.get(seq) ?? []);
  const [latest] = events;
  const seen = ok("seen", kind.detect ? "Wakeline has read its row." : "The app pushed it.");

  const held = records.heldItem.get(item);
  const fold = records.openFold.get(item);
  const identity = JSON.stringify(await meantKey(evidence, kind, key));
  const resting = records.resting.get({ ...item, rowKey: identity });
  const invalid = invalidRowOf(evidence, kind, key, latest?.recordedAt ?? 0);
  const newer = (finding: Finding): TracedItem => ({ findings: [seen, finding], events, hasNewer: true });
  if (held?.state === "held") {
    const why = `It is held with a flood of events that began ${when(held.since, now)}.`;
    return newer(problem("recorded", why, `"wakeline release ${kind.name}" sends them.`));
  }
  if (held?.state === "discarded")
    return newer(problem("recorded", "It was held with a flood, and discarded.", "That cannot be undone."));
  if (held) return newer(hint("recorded", "It is on its way into the log."));
  if (fold)
    return newer(hint("recorded", `It is folded into one event with others, ${when(fold.endsAt, now)}.`));
  if (resting)
    return newer(hint("recorded", `It changed ${when(resting.since, now)}, and waits for settleSeconds.`));
  const known = inSnapshot(evidence, kind, identity);
  if (known?.rangeId === RowState.waiting) {
    const left = `It left the query ${when(known.leftAt ?? now, now)}, with many other rows.`;
    return newer(hint("recorded", `${left} Its removal waits ten minutes or more, in case they return.`));
  }
  if (invalid) {
    const why = `Its row, found ${when(invalid.foundAt, now)}, could not become an event: ${invalid.reason}.`;
    return newer(problem("recorded", why, MEND_ROW));
  }
  if (latest) {
    const recorded = ok("recorded", `It became ${latest.id}, ${when(latest.recordedAt, now)}.`);
    return { findings: [seen, recorded], events, hasNewer: false };
  }
  const findings = known
    ? [
        seen,
        problem(
          "recorded",
          `The log holds no event of it: ${silences(evidence, kind)}.`,
          "Try with a new change.",
        ),
      ]
    : [await unseenFinding(evidence, kind, key)];
  return { findings, events, hasNewer: false };
}

/** A key of several columns is their values with commas between, or a JSON list. */
function parseKey({ name, detect }: EventKind, text: string): RowKey {
  const columns = detect && detect.mode !== "custom" ? keyColumns(detect) : undefined;
  if (!detect || columns?.length === 1 || text.startsWith("evt_")) return [text];
  const key = listIn(text) ?? (columns ? text.split(/, ?/) : [text]);
  if (columns && key.length !== columns.length)
    throw new UsageError(
      `The key of ${name} is ${columns.join(",")}. Give a value for each, with commas between.`,
    );
  return key;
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
  return [...itemColumns, ...Object.keys(confirmedBy?.input.shape ?? {}), "id"].find(
    (name) => name in fields,
  );
}

function invalidRowOf({ records }: Evidence, kind: EventKind, key: RowKey, since: number) {
  const { detect } = kind;
  for (const invalid of records.invalidRows.iterate({ name: kind.name, since })) {
    const row = JSON.parse(invalid.row);
    const own =
      detect && detect.mode !== "custom" ? rowKeyOf(detect, row) : [String(row[itemField(kind) ?? ""])];
    if (JSON.stringify(own) === JSON.stringify(key)) return invalid;
  }
  return undefined;
}

/** A key as the snapshot has it, which takes the types of the host's columns. */
async function meantKey(evidence: Evidence, { detect }: EventKind, key: RowKey): Promise<unknown[]> {
  const mayBeRespelled = key.some((part) => /\d[.-]\d/.test(part));
  if (!detect || detect.mode === "custom" || !mayBeRespelled) return key;
  await evidence.ask(() => evidence.core.access.ask(async () => (await detect.table?.describe()) ?? {}));
  return keyColumns(detect).map((column, at) => meaningOf(detect, column, key[at]));
}

function inSnapshot({ core }: Evidence, { name, detect }: EventKind, identity: string): SeenRow | undefined {
  const snapshot = new Snapshot(core.store, name);
  if (!detect || !snapshot.checkpoint(detect.mode)) return undefined;
  // An append remembers a row under its key and its cursor.
  const withCursor = `${identity.slice(0, -1)},`;
  return (
    snapshot.find(identity) ?? snapshot.after(withCursor, 1).find((seen) => seen.key.startsWith(withCursor))
  );
}

/** The ways in which a row that was read can have no event, less those that the records rule out. */
function silences({ core }: Evidence, { name, detect }: EventKind): string {
  return [
    "it was there before Wakeline first ran this query",
    detect?.mode === "diff" && 'none of its changes matched a rule in "changes"',
    core.pauses.lastDiscard(name)?.heldDroppedAt && "it was discarded with a flood",
    core.log.tail > 0 && `its event is older than ${counted(core.settings.retentionDays, "day")}`,
  ]
    .filter(Boolean)
    .join(", or ");
}

async function unseenFinding(evidence: Evidence, kind: EventKind, key: RowKey): Promise<Finding> {
  const { core } = evidence;
  const { detect } = kind;
  if (!detect) {
    const field = itemField(kind);
    const text = `The log holds no event with this ${field ? `${field} or ` : ""}event id.`;
    return problem(
      "seen",
      text,
      `The app must push it, through ${kind.hook ? `/hooks/${kind.hook.from}` : "/ingest or emit()"}. Look at the answer that it got.`,
    );
  }
  const rows =
    detect.locate &&
    (await evidence.ask(() => core.access.ask(async () => (await detect.locate?.([key])) ?? [])));
  if (!rows) return hint("seen", "Wakeline has no record of it.");
  if (rows[0]) return hint("seen", "The event's query returns it, and no sweep has reported it yet.");
  const columns = detect.mode === "custom" ? "key" : keyColumns(detect).join(",");
  return problem(
    "seen",
    `The event's query returns no row with this ${columns}.`,
    'Check the key. If it is right, the query leaves the row out: "wakeline check" shows what it returns.',
  );
}
