// Finds what a parameter is compared with, from the words around it. In `FROM tickets t WHERE t.at >= :since` that
// is the column `at`, most likely of `tickets`. Names stay as they were written, so the database can say the rest.
import { type ParsedSql, textsOf } from "../parse.ts";

const NAME = '(?:[\\p{L}_][\\p{L}\\d_$]*|"[^"]+"|`[^`]+`|\\[[^\\]]+\\])';
const COLUMN = `(?<![\\p{L}\\d_:.])(?:${NAME}\\.)??(?:(?<qualifier>${NAME})\\.)?(?<column>${NAME})`;
const COMPARISON = "(?:<=>|<>|[<>!=]?=|[<>]|\\bIS (?:NOT )?(?:DISTINCT FROM )?|\\b(?:NOT )?BETWEEN )";
/** These functions give one of their arguments as it is. */
const CHOICE = "\\b(?:coalesce|ifnull|min|max|least|greatest) ?\\( ?";
const UP_TO_PARAMETER = ` ?(?:${COMPARISON}|\\b(?:NOT )?(?:BETWEEN \\S+ AND|IN ?\\((?: ?:\\S+ ?,)*)) ?(?:${CHOICE})?$`;

const BEFORE = [
  `${COLUMN}${UP_TO_PARAMETER}`,
  `${CHOICE}${COLUMN}[^()]*\\)${UP_TO_PARAMETER}`,
  `\\bdatetime ?\\([^()]*\\)${UP_TO_PARAMETER}`,
].map((pattern) => new RegExp(pattern, "iu"));
const AFTER = new RegExp(`^ ?${COMPARISON} ?(?:${CHOICE})?${COLUMN}(?![\\p{L}\\d_.]| ?\\()`, "iu");
const TABLE = new RegExp(`(?<table>${NAME}(?:\\.${NAME})?)(?= (?:AS )?(?<alias>${NAME})|)`, "iuy");
const TABLE_START = /\b(?:FROM|JOIN) \(*/gi;
const NEXT_IN_LIST = new RegExp(`(?: (?:AS )?${NAME})? ?, ?`, "iuy");

export interface Operand {
  /** Absent for SQLite's `datetime(…)`. */
  column: string | undefined;
  /** The tables and views that the column may be in, the likeliest first. */
  tables: string[];
}

/** What the parameter at this index of `parts` is compared with. `undefined` if it is cast, or part of an expression. */
export function operandOf(query: ParsedSql, index: number): Operand | undefined {
  const texts = textsOf(query);
  const [before, after] = [texts.slice(0, index).join(""), texts.slice(index + 1).join("")];
  if (/^ ?(::|IS (NOT )?NULL\b)/i.test(after)) return undefined;
  const match = BEFORE.map((pattern) => pattern.exec(before)).find(Boolean) ?? AFTER.exec(after);
  if (!match) return undefined;
  const { qualifier, column } = match.groups ?? {};
  const tables = [...tablesIn(before).reverse(), ...tablesIn(after)];
  const named = tables.filter(({ names }) => qualifier && names.includes(bare(qualifier)));
  return { column, tables: [...new Set([...named, ...tables].map(({ table }) => table))] };
}

function tablesIn(text: string): { table: string; names: string[] }[] {
  const tables = [];
  for (const start of text.matchAll(TABLE_START)) {
    TABLE.lastIndex = start.index + start[0].length;
    for (let match = TABLE.exec(text); match; match = TABLE.exec(text)) {
      const { table = "", alias = "" } = match.groups ?? {};
      if (/^(SELECT|WITH|VALUES|LATERAL)$/i.test(table)) break;
      tables.push({ table, names: [bare(table.replace(/.*\./, "")), bare(alias)] });
      NEXT_IN_LIST.lastIndex = TABLE.lastIndex;
      if (!NEXT_IN_LIST.test(text)) break;
      TABLE.lastIndex = NEXT_IN_LIST.lastIndex;
    }
  }
  return tables;
}

function bare(name: string): string {
  return name.replace(/["`[\]]/g, "").toLowerCase();
}
