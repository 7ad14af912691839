// A migration can change how the database spells a value and leave its meaning: NUMERIC(8,2) widens, a time gains
// a fraction or a zone, text becomes JSON. These give all spellings of a value one form, by the column's present type.

import { parseJson } from "../../../runtime/json.ts";
import { toIsoTime, wallClock } from "../../declared/time.ts";
import type { Column } from "../drivers/driver.ts";

const DECIMAL = /^-?\d+\.\d+$/;
const TIME = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?)?$/;

/** Returns a function that gives the one form of a text in this column. It leaves that form as it is. */
export function meaningIn({ kind, paddedTo }: Column, timeZone?: string): (text: string) => unknown {
  // Only a number loses its last zeros: in a column of text, versions 1.10 and 1.1 differ.
  if (kind === "number") return (text) => (DECIMAL.test(text) ? text.replace(/\.?0+$/, "") : text);
  if (kind === "json") return (text) => (/^\s*[[{]/.test(text) && parseJson(text)) || text;
  if (kind === "moment") return (text) => (TIME.test(text) && toIsoTime(text, timeZone)) || text;
  if (paddedTo) return (text) => asTime(text.replace(/(?<! ) +$/, ""));
  return (text) => asTime(text, kind === "wallClock" && text.endsWith("Z") ? timeZone : undefined);
}

/** A time as the clocks of `timeZone` show it, or those of UTC. Any other text stays as it is. */
function asTime(text: string, timeZone?: string): string {
  const iso = TIME.test(text) && toIsoTime(text);
  if (!iso) return text;
  const shown = timeZone ? wallClock(Date.parse(iso), timeZone).shown : iso.slice(0, 19);
  return (shown + iso.slice(19, -1).replace(/\.?0+$/, "")).replace(/T00:00:00$/, "");
}
