// A migration can change how the database spells a value and leave its meaning: NUMERIC(8,2) widens, a time gains
// a fraction or a zone, text becomes JSON. These give all spellings of a value one form, by the column's present type.
import { toIsoTime, wallClock } from "../../declared/time.ts";
import type { Column } from "../drivers/driver.ts";
import { parseExactJson } from "../drivers/json.ts";
import type { Dialect } from "../parse.ts";

type Kind = "number" | "json" | "moment" | "wallClock";

/** Each server's own names for its types. SQLite's columns have none, and its numbers are never read as text. */
const KINDS: Record<Dialect, Partial<Record<Kind, Column["type"][]>>> = {
  sqlite: {},
  postgres: {
    number: ["integer", 700, 701, 1700],
    json: [114, 3802],
    moment: ["timestamptz"],
    wallClock: ["timestamp", 1082],
  },
  mysql: { number: [0, 1, 2, 3, 4, 5, 8, 9, 246] },
};

const DECIMAL = /^-?\d+\.\d+$/;
const TIME = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?)?$/;

/** What a text means in this column. Given its own answer, it gives the same. */
export function meaningIn(dialect: Dialect, column: Column, timeZone?: string): (text: string) => unknown {
  const is = (kind: Kind): boolean => KINDS[dialect][kind]?.includes(column.type) === true;
  // Only here: in a column of text, versions 1.10 and 1.1 are two.
  if (is("number")) return (text) => (DECIMAL.test(text) ? text.replace(/\.?0+$/, "") : text);
  if (is("json") || column.isJson) return parsed;
  if (is("moment")) return (text) => (TIME.test(text) && toIsoTime(text, timeZone)) || text;
  if (column.paddedTo) return (text) => asTime(text.replace(/(?<! ) +$/, ""));
  return (text) => asTime(text, is("wallClock") && text.endsWith("Z") ? timeZone : undefined);
}

/** A time as the clocks of a zone show it, or as it is if it names none. */
function asTime(text: string, timeZone?: string): string {
  const iso = TIME.test(text) && toIsoTime(text);
  if (!iso) return text;
  const shown = timeZone ? wallClock(Date.parse(iso), timeZone).shown : iso.slice(0, 19);
  return (shown + iso.slice(19, -1).replace(/\.?0+$/, "")).replace(/T00:00:00$/, "");
}

function parsed(text: string): unknown {
  try {
    return /^\s*[[{]/.test(text) ? parseExactJson(text) : text;
  } catch {
    return text;
  }
}
