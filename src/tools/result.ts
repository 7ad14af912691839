import type { CallToolResult } from "@modelcontextprotocol/server";
import type { ToolCall } from "../auth/tool-calls.ts";
import type { Unanswered } from "../source/api/outcome.ts";

const MAX_TEXT_LENGTH = 100_000;

/** How a call went: what the agent is told, and what is recorded. */
export interface CallResult {
  result: CallToolResult;
  outcome: ToolCall["outcome"];
  /** For the record. It holds nothing of the app's data. */
  detail?: string;
}

export function success(value: unknown): CallResult {
  const isObject = value instanceof Object && !Array.isArray(value);
  const structuredContent = isObject ? value : { result: value };
  return {
    outcome: "ok",
    result: { content: [{ type: "text", text: JSON.stringify(value) }], structuredContent },
  };
}

/** An answer that is text. `isCut` says that there was more than this. */
export function textResult(whole: string, isCut: boolean): CallResult {
  const truncated = isCut || whole.length > MAX_TEXT_LENGTH;
  const text = truncated ? whole.slice(0, MAX_TEXT_LENGTH).replace(/[\ud800-\udbff]$/, "") : whole;
  const note = `The text is cut here, after its first ${MAX_TEXT_LENGTH.toLocaleString("en")} characters.`;
  const content = (truncated ? [text, note] : [text]).map((part) => ({ type: "text" as const, text: part }));
  return {
    outcome: "ok",
    result: { content, structuredContent: { text, truncated, ...(truncated && { note }) } },
  };
}

/** A tool error, which the model reads and can act on. */
export function toolError(outcome: CallResult["outcome"], text: string, detail?: string): CallResult {
  return { outcome, detail, result: { content: [{ type: "text", text }], isError: true } };
}

/** For a write that may have been carried out. `words` are the app's, which the record does not get. */
export function outcomeUnknown(detail: string, words?: string): CallResult {
  const text = `The outcome is unknown (${withWords(detail, words)}). The app may or may not have carried this out. It was not sent again: read the item before you repeat it.`;
  return toolError("unknown", text, detail);
}

/** For a write that the app cannot have carried out. Only what may pass by itself is worth another try. */
export function nothingDone({ reason, words, isLasting }: Failure): CallResult {
  const advice = isLasting ? "The same call would fail again." : "It is safe to try again later.";
  return toolError("failed", `Nothing was done (${withWords(reason, words)}). ${advice}`, reason);
}

/** For a read whose answer will not change by itself. */
export function cannotRead({ reason, words }: Failure): CallResult {
  return toolError(
    "failed",
    `This cannot be read (${withWords(reason, words)}). The same call would fail again.`,
    reason,
  );
}

type Failure = Pick<Unanswered, "reason" | "words" | "isLasting">;

function withWords(reason: string, words: string | undefined): string {
  return words ? `${reason}: ${words}` : reason;
}
