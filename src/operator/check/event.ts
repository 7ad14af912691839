import { rowKeyOf } from "../../detect/rows/judge.ts";
import { type NewEvent, rowRefOf } from "../../feed/event.ts";
import { InvalidRow, shapeEvent } from "../../feed/shape.ts";
import { DAY, isoTime } from "../../runtime/clock.ts";
import { toJson } from "../../runtime/json.ts";
import { type EventKind, routingColumns, scopeEntries } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import { earliestNewTime, idBefore, isTime, toCursor } from "../../source/cursor-values.ts";
import {
  type AppendDetection,
  type Detection,
  isList,
  keyColumns,
  type RowKey,
} from "../../source/detection.ts";
import { keyColumnsOf } from "../events.ts";
import { clipped, counted, type Finding, hint, ok, problem, softened } from "../finding.ts";
import { MEND_ROW } from "../remedies.ts";
import { type CheckRun, MAX_ROWS, probe, readSome } from "./probe.ts";
import { checkSamples } from "./samples.ts";
import { checkTable } from "./table.ts";

const SAMPLES = 3;
const ENOUGH_RECENT_ROWS = 100;
const RANDOM_UUID = /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/i;

const NO_PLAN = {
  step: "index",
  fails: "The host would not show its plan",
  remedy: "Events are still found.",
};
const NOT_LOCATED = {
  step: "locate",
  fails: "Finding a row by its key fails",
  remedy: "Deliveries wait meanwhile.",
};

type Keyed = { row: Row; key?: RowKey };

/** Reads an event's rows as a sweep would. `rows` are its samples, from which its tool's input can be taken. */
export async function checkEvent(
  run: CheckRun,
  kind: EventKind,
): Promise<{ findings: Finding[]; rows?: Row[] }> {
  const { settings, clock, sql } = run;
  const { detect } = kind;
  if (kind.hook) {
    const text = `The app posts it to ${settings.publicUrl}/hooks/${kind.hook.from}. /admin shows when it last did.`;
    return { findings: [ok("hook", text)] };
  }
  if (!detect) return { findings: [ok("query", "It is pushed, so there is no query to run.")] };
  const step = isList(detect) ? "list" : "query";
  const remedy = "Until it runs, no such event is found.";
  const read = await probe(run, { step, remedy }, () => readKeyed(detect, clock.now()));
  if (read.failed) return { findings: [read.failed] };

  const { keyed, isComplete } = read.value;
  const amount = `${isComplete ? "all" : "a sample of"} ${counted(keyed.length, "row")}`;
  const findings = [ok(step, `Read ${amount} in ${read.took}.`)];
  const configured = sql?.config.events[kind.name]?.detect;
  if (sql && configured) {
    const table = await probe(run, NO_PLAN, () => checkTable(sql.host, configured, keyed.length));
    findings.push(...(table.failed ? [softened(table.failed)] : table.value));
  }
  if (detect.mode === "append") findings.push(...cursorFindings(detect, keyed, clock.now()));
  const { events, rejections } = shapeAll(kind, detect, keyed);
  findings.push(...columnFindings(kind, keyed), ...keyFindings(detect, keyed), ...rejections);

  const samples = events
    .slice(-SAMPLES)
    .map((one) => ({ ...one, seq: 0, id: "sample", recordedAt: clock.now() }));
  const keys = samples.flatMap(({ rowKey }) => (rowKey ? [JSON.parse(rowKey)] : []));
  const located = await probe(run, NOT_LOCATED, async () => (keys.length > 0 ? detect.locate?.(keys) : []));
  if (located.failed) findings.push(located.failed);
  findings.push(...(await checkSamples(run, kind, samples)));
  return { findings, rows: samples.map(({ data }, i) => ({ ...located.value?.[i], ...data })) };
}

async function readKeyed(detect: Detection, now: number): Promise<{ keyed: Keyed[]; isComplete: boolean }> {
  if (detect.mode === "custom") {
    const { events } = await detect.sweep(undefined);
    return { keyed: events.slice(-MAX_ROWS), isComplete: events.length <= MAX_ROWS };
  }
  const { rows, isComplete } = await (detect.mode === "diff"
    ? readSome(detect.read())
    : readNewest(detect, now));
  const keyed = rows.map((row) => ({ row, key: rowKeyOf(detect, row) }));
  // A sample would hardly hold the few rows that have no key, so the database is asked for them.
  if (!isComplete && detect.table && keyed.every(({ key }) => key)) {
    for await (const page of detect.table.unkeyed())
      keyed.unshift(...page.map((row) => ({ row, key: undefined })));
  }
  return { keyed, isComplete };
}

// Of a large table, the newest rows say the most about those to come.
async function readNewest(detect: AppendDetection, now: number) {
  const latest = toCursor(await detect.latest?.());
  const readFrom = (ids: number) => {
    if (latest === undefined) return readSome(detect.read(undefined));
    const isKey = keyColumns(detect).join() === detect.cursor;
    return readSome(
      detect.read(isTime(latest, isKey) ? earliestNewTime(latest, now, DAY) : idBefore(latest, ids)),
    );
  };
  // A list with a cursor may have more pages than one reading is allowed, and no sweep reads all of it either.
  if (detect.isList && latest !== undefined)
    return { ...(await readFrom(ENOUGH_RECENT_ROWS)), isComplete: false };
  const oldest = await readSome(detect.read(undefined));
  if (oldest.isComplete || latest === undefined) return oldest;
  const { rows } = await readFrom(MAX_ROWS - 1);
  return rows.length >= ENOUGH_RECENT_ROWS ? { rows, isComplete: false } : oldest;
}

/** Makes events of the rows. Rows that cannot become one give a finding for each field that is at fault. */
function shapeAll(kind: EventKind, detect: Detection, keyed: Keyed[]) {
  const change = detect.mode === "diff" ? { change: Object.keys(detect.changes)[0] } : {};
  const events: NewEvent[] = [];
  const byField = new Map<string, { count: number; example: string }>();
  for (const { row, key } of keyed) {
    const typed = (detect.mode !== "custom" && detect.convert?.(row)) || row;
    try {
      events.push(shapeEvent(kind, { ...typed, ...change }, key && rowRefOf(keyColumnsOf(kind), key)));
    } catch (error) {
      if (!(error instanceof InvalidRow)) throw error;
      const value =
        error.field in row ? `; the value is ${clipped(toJson(row[error.field]) ?? "missing", 60)}` : "";
      const example = `${error.message}${key ? ` (key ${key.join(", ")}${value})` : value}`;
      byField.set(error.field, { count: (byField.get(error.field)?.count ?? 0) + 1, example });
    }
  }
  const rejections = Array.from(byField.values(), ({ count, example }) =>
    problem("types", `${counted(count, "row")} could not become an event. ${example}`, MEND_ROW),
  );
  return { events, rejections };
}

function* columnFindings(kind: EventKind, keyed: Keyed[]): Iterable<Finding> {
  if (keyed.length === 0) return;
  const isAbsent = (column: string): boolean =>
    !(column === "change" && kind.detect?.mode === "diff") && keyed.every(({ row }) => !(column in row));
  const needed = [...new Set(routingColumns(kind))].filter(isAbsent);
  const declared = Object.keys(kind.fields).filter((field) => isAbsent(field) && !needed.includes(field));
  if (needed.length > 0)
    yield problem("columns", `No row has ${needed.join(" or ")}.`, "Return it with each row.");
  if (declared.length > 0) yield hint("columns", `No row has the payload's ${declared.join(" or ")}.`);
  for (const [scope, column] of scopeEntries(kind.scope)) {
    const count = keyed.filter(({ row }) => row[column] === null).length;
    if (count > 0)
      yield hint(
        "columns",
        `${column} is NULL in ${counted(count, "row")}. Nobody holds a NULL ${scope}, so nobody gets those.`,
      );
  }
}

function* cursorFindings({ cursor, table }: AppendDetection, keyed: Keyed[], now: number): Iterable<Finding> {
  if (cursor === undefined) return;
  const values = keyed.map(({ row }) => toCursor(row[cursor]));
  const remedy = "Choose a column that grows with each new row, or no cursor.";
  // In a database, the periodic comparison finds the rows that the cursor missed. A source in code has none.
  const flaw = (text: string): Finding =>
    table
      ? hint("cursor", `${text} New rows behind it arrive later.`, remedy)
      : problem("cursor", `${text} New rows behind it are missed.`, remedy);
  if (!table && values.includes(undefined))
    yield problem("cursor", `Some rows have no ${cursor}.`, "Choose a cursor that every row has.");
  if (values.some((value) => RANDOM_UUID.test(String(value))))
    yield flaw(`The cursor ${cursor} holds random UUIDs.`);
  const ahead = values.find(
    (value) => /^\d{4}-\d\d-/.test(String(value)) && String(value) > isoTime(now + 2 * DAY),
  );
  if (table && ahead) yield flaw(`A row's ${cursor} is in the future: ${ahead}.`);
}

function* keyFindings(detect: Detection, keyed: Keyed[]): Iterable<Finding> {
  if (detect.mode === "custom") return;
  const columns = keyColumns(detect).join(", ");
  const keyless = keyed.filter(({ key }) => !key).length;
  if (keyless > 0)
    yield problem(
      "key",
      `The key (${columns}) is NULL in ${counted(keyless, "row")}.`,
      "Choose a key that every row has.",
    );

  const seen = new Map<string, Row>();
  // A row that is merely repeated, as by a join, does no harm.
  const clashes = keyed.filter(({ row, key }) => {
    const twin = key && seen.get(toJson(key));
    seen.set(toJson(key), row);
    return twin && toJson(twin) !== toJson(row);
  });
  if (clashes.length > 0) {
    const text = `Duplicate key: different rows share ${columns} = ${clashes[0]?.key?.join(", ")} (${counted(clashes.length, "such row")}).`;
    yield problem("key", text, "Add a column to the key, or mend the join that multiplies rows.");
  }
}
