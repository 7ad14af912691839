import { isRecord } from "../../runtime/json.ts";
import type { WatchEvent } from "./state.ts";

/** Claude Code cuts a monitor's lines near 500 characters. */
const SHORT_LINE = 450;
const SHORTEST_VALUE = 20;

export function wholeLine(event: WatchEvent): string {
  return `${JSON.stringify(event)}\n`;
}

/** An event's name and data, with the longest values cut until it fits, so that its ids and its tool stay whole. */
export function shortLine({ type, name, data }: WatchEvent): string {
  const fields = Object.entries(isRecord(data) ? data : {});
  for (let longest = SHORT_LINE; ; longest -= 10) {
    const kept = fields.map(([field, value]) => [field, field === "tool" ? value : cut(value, longest)]);
    const line = withoutMarkup(JSON.stringify({ type, name, data: data && Object.fromEntries(kept) }));
    if (line.length <= SHORT_LINE || longest <= SHORTEST_VALUE) return `${line}\n`;
  }
}

function cut(value: unknown, length: number): unknown {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  // The pattern keeps a surrogate pair from being halved.
  return text.length <= length ? value : `${text.slice(0, length).replace(/[\uD800-\uDBFF]$/, "")}…`;
}

/** The line goes into a conversation, where an event's text must not close a tag or seem to begin another line. */
function withoutMarkup(json: string): string {
  return json.replace(
    /[<\u0085\u2028\u2029]/g,
    (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
