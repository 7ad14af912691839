// Which tables can make events, and which of their columns agents may read. A column is drafted only if it is known to
// be harmless. Other text is left out, since even a plain `value` may hold the site's secret key.
import { isCreationTime } from "../../operator/check/table.ts";
import type { HostColumn, HostTable } from "../../source/sql/tables.ts";
import type { Guesses } from "./guesses.ts";
import { looksSecret, namer, words } from "./names.ts";

/** A column, with the name under which it appears in payloads and tool results. */
export interface Field extends HostColumn {
  field: string;
}

/** A table that could make events. */
export interface DraftTable {
  /** What the user picks it by. */
  label: string;
  /** Its name in event and tool names. */
  noun: string;
  table: HostTable;
  key: Field[];
  /** The key, and the columns that point to other tables. */
  ids: Field[];
  cursor: Field | undefined;
  /** The column with its creation time, unless that is part of the key. */
  since: Field | undefined;
  title: Field | undefined;
  state: Field | undefined;
  /** What the reading tool returns. */
  fields: Field[];
  leftOut: HostColumn[];
}

// Such a value is unreadable, or may hold anything.
const OPAQUE_TYPE = /blob|binary|bytea|json|hstore/i;
const BYTES_TYPE = /blob|binary|bytea/i;
const PLAIN_TYPE =
  /^(\w*int(eger|\d)?|numeric|decimal|real|double|float|bool(ean)?|date(time)?|time(stamp)?|enum)\b/i;

const TITLES = [/^title$/, /^subject$/, /_title$/, /^name$/, /^summary$/, /^label$/];
const STATES = [/^status$/, /^state$/, /^(is_)?closed$/, /^done$/, /_status$/, /^(status|state)_id$/];
/** Columns of text that people wrote, which is what an agent is woken to read. */
const PROSE = /(^|_)(body|content|description|text|notes?|comments?|message)$/;
// Wakeline gives these names a meaning of its own in a payload or a query.
const RESERVED = ["tool", "url", "change", "subject", "skipown"];

/** The tables that could make events. */
export function findCandidates(tables: HostTable[], guesses: Guesses): DraftTable[] {
  const nounOf = namer([]);
  return tables.flatMap((table) => {
    if (reasonToSkip(table)) return [];
    // Two schemas of PostgreSQL can each have a table of one name.
    const hasNamesake = tables.some((other) => other !== table && other.name === table.name);
    const linking = guesses.linksOf(table).map(({ column }) => column);
    const label = hasNamesake ? table.sql : table.name;
    return { label, noun: nounOf(words(table.name)), table, ...sortColumns(table, linking) };
  });
}

/** Whether a column that is taken for a title or a name has to be cast, since some apps keep their text as bytes. */
export function holdsBytes({ type }: HostColumn): boolean {
  return BYTES_TYPE.test(type);
}

function isHarmless({ name, type }: HostColumn): boolean {
  return !looksSecret(name) && !OPAQUE_TYPE.test(type);
}

export function reasonToSkip({ name, columns }: HostTable): string | undefined {
  const key = columns.filter((column) => column.inKey);
  if (looksSecret(name)) return "it may hold secrets";
  if (/migration|^(alembic|goose_db|schema)_version|^flyway/.test(words(name))) return "it is bookkeeping";
  if (key.length === 0) return "it has no primary key";
  if (!key.every(isHarmless)) return "its key is binary or may be a secret";
  return undefined;
}

function sortColumns(
  { columns }: HostTable,
  linking: HostColumn[],
): Omit<DraftTable, "label" | "noun" | "table"> {
  const usable = columns.filter(isHarmless);
  const mayBeTitle = columns.filter(
    (column) => isHarmless(column) || (holdsBytes(column) && !looksSecret(column.name)),
  );
  const firstLike = (patterns: RegExp[], among: HostColumn[]): HostColumn | undefined =>
    patterns.flatMap((pattern) => among.filter(({ inKey, name }) => !inKey && pattern.test(words(name))))[0];
  const key = usable.filter(({ inKey }) => inKey);
  const ids = [...new Set([...key, ...linking])];
  const [title, state] = [firstLike(TITLES, mayBeTitle), firstLike(STATES, usable)];
  const counter = key.length === 1 ? key.find(({ counts }) => counts) : undefined;
  const creation = usable.find(({ name }) => isCreationTime(words(name)));
  const cursor = counter ?? creation;
  const isKept = (column: HostColumn): boolean =>
    [...ids, title, state, creation].includes(column) ||
    (isHarmless(column) && (PLAIN_TYPE.test(column.type) || PROSE.test(words(column.name))));

  const fieldOf = namer(RESERVED);
  const fields = new Map<HostColumn | undefined, Field>(
    columns
      .filter(isKept)
      .map((column) => [column, { ...column, field: fieldOf(column === title ? "title" : column.name) }]),
  );
  const asFields = (some: HostColumn[]): Field[] => some.flatMap((column) => fields.get(column) ?? []);
  return {
    key: asFields(key),
    ids: asFields(ids),
    cursor: fields.get(cursor),
    since: creation?.inKey ? undefined : fields.get(creation),
    title: fields.get(title),
    state: fields.get(state),
    fields: [...fields.values()],
    leftOut: columns.filter((column) => !isKept(column)),
  };
}
