import { isCreationTime } from "../../operator/check/table.ts";
import type { Column, Table } from "./tables.ts";

/** A column, with the name under which it appears in payloads and tool results. */
export interface Field extends Column {
  field: string;
}

/** A table that could make events. */
export interface Candidate {
  /** Its name in event, tool and scope names. */
  noun: string;
  table: Table;
  fields: Field[];
  key: Field[];
  cursor: Field | undefined;
  title: Field | undefined;
  state: Field | undefined;
  leftOut: Column[];
}

// Inside any word, as in "passwordhash". Leaving out too much costs a line of typing; too little, a leak.
const SECRET_PART =
  /passw|passphrase|passcode|pwd|secret|token|credential|hash|digest|crypt|cipher|session|cookie|bearer|oauth|webauthn|apikey|accesskey|privatekey|signature|recovery|two_?factor|card_?num|credit_?card|social_security/;
const SECRET_WORD =
  /(^|_)(pass|pw|key|salt|rand|seed|nonce|t?otp|mfa|2fa|pin|code|auth|authorization|jwt|cert|pem|dsn|ssn|iban|cvv|cvc|cfg|config|configuration|setting|env|variable|header|(web)?hook|payload|raw|connection)s?\d*(_|$)/;
// Such a value is unreadable, or may hold anything.
const OPAQUE_TYPE = /blob|binary|bytea|json|hstore/i;

const TITLES = ["title", "subject", "name", "summary", "label"];
const STATES = ["status", "state", "is_closed", "closed", "done"];
// Wakeline gives these names a meaning of its own in a payload or a query.
const RESERVED = ["tool", "url", "change", "subject", "skipown"];

/** Sorts a schema into the tables that could make events, and the rest with the reason. */
export function findCandidates(tables: Table[]): { candidates: Candidate[]; skipped: [Table, string][] } {
  const candidates: Candidate[] = [];
  const skipped: [Table, string][] = [];
  const nounOf = namer([]);
  for (const table of tables) {
    const reason = reasonToSkip(table);
    if (reason) skipped.push([table, reason]);
    else candidates.push(toCandidate(table, nounOf(words(table.name))));
  }
  return { candidates, skipped };
}

function reasonToSkip({ name, columns }: Table): string | undefined {
  const key = columns.filter((column) => column.inKey);
  if (looksSecret(name)) return "it may hold secrets";
  if (/migration|^(alembic|goose_db|schema)_version|^flyway/.test(words(name))) return "it is bookkeeping";
  if (key.length === 0) return "it has no primary key";
  if (!key.every(mayLeave)) return "its key is binary or may be a secret";
  return undefined;
}

function toCandidate(table: Table, noun: string): Candidate {
  const fieldOf = namer(RESERVED);
  const fields = table.columns.filter(mayLeave).map((column) => ({ ...column, field: fieldOf(column.name) }));
  const key = fields.filter((field) => field.inKey);
  const firstOf = (names: string[]): Field | undefined =>
    names.flatMap((name) => fields.filter((field) => !field.inKey && words(field.name) === name))[0];
  const counter = key.length === 1 ? key.find((field) => field.counts) : undefined;
  return {
    noun,
    table,
    fields,
    key,
    cursor: counter ?? fields.find((field) => isCreationTime(words(field.name))),
    title: firstOf(TITLES),
    state: firstOf(STATES),
    leftOut: table.columns.filter((column) => !mayLeave(column)),
  };
}

function mayLeave({ name, type }: Column): boolean {
  return !looksSecret(name) && !OPAQUE_TYPE.test(type);
}

function looksSecret(name: string): boolean {
  return SECRET_PART.test(words(name)) || SECRET_WORD.test(words(name));
}

/** "createdAt" and "Created At" both become "created_at". */
function words(name: string): string {
  return name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/[^\p{L}\d]+/gu, "_")
    .toLowerCase();
}

/** Makes plain identifiers that differ from each other, and from `reserved`, in any letter case. */
function namer(reserved: string[]): (name: string) => string {
  const taken = new Set(reserved);
  return (name) => {
    const plain = name
      .replace(/\W/g, "_")
      .replace(/^(?=\d|$)/, "_")
      .slice(0, 60);
    let free = plain;
    for (let n = 2; taken.has(free.toLowerCase()); n++) free = `${plain}_${n}`;
    taken.add(free.toLowerCase());
    return free;
  };
}
