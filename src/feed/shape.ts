import { toJson } from "../runtime/json.ts";
import { columnsAskedBy } from "../source/api/proof.ts";
import type { EventKind } from "../source/catalog.ts";
import { columnOf } from "../source/columns.ts";
import type { Row } from "../source/contract.ts";
import { idText } from "../source/ids.ts";
import { fillLink, linkColumns } from "../source/link.ts";
import { type NewEvent, type RowRef, scopeIdsOf } from "./event.ts";
import { firstIssue } from "./refusal.ts";

/** A webhook body is at most 262,144 bytes. The rest is room for the id, name, time, tool and cursor. */
const MAX_DATA_BYTES = 262_144 - 512;

/** Why a row cannot become an event. */
export class InvalidRow extends Error {
  override name = "InvalidRow";

  constructor(
    readonly field: string,
    readonly problem: string,
  ) {
    super(`${field}: ${problem}`);
  }
}

/** Turns a row into an event: its declared fields and link, and what decides who gets it. Throws an InvalidRow. */
export function shapeEvent(kind: EventKind, row: Row, ref?: RowRef): NewEvent {
  const payload = payloadOf(kind, row);
  const linkValues = linkColumns(kind.link ?? "")
    .filter((column) => !(column in kind.fields))
    .map((column) => [column, idText(row[column])]);
  const to = kind.to ? { [kind.to]: optionalId(row, kind.to) ?? undefined } : {};
  const data = { ...to, ...Object.fromEntries(linkValues), ...askedValues(kind, row, ref), ...payload };

  const bytes = Buffer.byteLength(
    JSON.stringify({ ...payload, url: kind.link && fillLink(kind.link, data) }),
  );
  if (bytes > MAX_DATA_BYTES)
    throw new InvalidRow("data", `${bytes} bytes is over the limit of ${MAX_DATA_BYTES}`);
  return {
    name: kind.name,
    data,
    scope: scopeIdsOf(kind.scope, row),
    rowKey: ref?.rowKey ?? null,
    keyedBy: ref?.keyedBy ?? "[]",
    addressee: optionalId(row, kind.addressee?.field),
    actor: optionalId(row, kind.actor),
  };
}

/** What the app is asked with, kept for when the row is gone. A removed row has some of it only in its key. */
function askedValues({ confirmedBy, fields }: EventKind, row: Row, ref: RowRef | undefined): Row {
  if (!confirmedBy) return {};
  const key: string[] = JSON.parse(ref?.rowKey ?? "[]");
  const keyed = Object.fromEntries(
    JSON.parse(ref?.keyedBy ?? "[]").map((column: string, i: number) => [column, key[i]]),
  );
  const asked = columnsAskedBy(confirmedBy).filter((column) => !(column in fields));
  return JSON.parse(
    toJson(Object.fromEntries(asked.map((column) => [column, columnOf({ ...keyed, ...row }, column)]))),
  );
}

function payloadOf(kind: EventKind, row: Row): Row {
  const present = Object.keys(kind.fields).filter(
    (field) => row[field] != null || isNullable(kind, field, row),
  );
  const parsed = kind.payload.safeParse(Object.fromEntries(present.map((field) => [field, row[field]])));
  if (!parsed.success) throw new InvalidRow(...firstIssue(parsed.error));
  return parsed.data;
}

// A NULL is left out, unless a schema written in code asks for it.
function isNullable(kind: EventKind, field: string, row: Row): boolean {
  return row[field] === null && kind.payload.shape[field].safeParse(null).success;
}

function optionalId(row: Row, column: string | undefined): string | null {
  if (column === undefined || row[column] == null) return null;
  const id = idText(row[column]);
  // An unreadable addressee must not pass for "addressed to nobody in particular".
  if (id === undefined) throw new InvalidRow(column, "must be a string or a number");
  return id;
}
