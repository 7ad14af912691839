import type { CallToolResult } from "@modelcontextprotocol/server";
import type { CallState } from "../auth/tool-calls.ts";
import { HostUnavailable, NotLinked, Refusal } from "../feed/refusal.ts";
import { messageOf } from "../runtime/errors.ts";
import { parseJson } from "../runtime/json.ts";
import type { Unanswered } from "../source/api/outcome.ts";

const MAX_TEXT_LENGTH = 100_000;
const MAX_REASON_LENGTH = 300;
const NO_ANSWER = "The app was not answering.";

/** How a call went: what the agent is told, and what is recorded. `detail` holds nothing of the app's data. */
export interface CallResult extends CallState {
  result: CallToolResult;
  /** Nothing was done, and the same call may work later. */
  mayPass?: boolean;
  /** Where the agent is to get a protocol error in place of the result. */
  thrown?: unknown;
}

/** The upstream will not list its tools to this person, and asking again would not change that. */
export class UpstreamRefusal extends HostUnavailable {
  constructor(words: string) {
    super(words, words);
  }
}

/** A tool will not do what it was asked, and says why in words for the agent and its person. */
export class ToolRefusal extends Error {}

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
export function toolError(
  outcome: CallResult["outcome"],
  text: string,
  more?: Partial<CallResult>,
): CallResult {
  return { outcome, result: { content: [{ type: "text", text }], isError: true }, ...more };
}

/** For a refusal whose text is fit for the agent's person too. */
export function refusal(text: string, detail?: string): CallResult {
  return toolError("refused", text, { detail, reason: text.slice(0, MAX_REASON_LENGTH) });
}

/** For a call that threw. MCP wants what the model can mend, or must pass on, as a result and not as an error. */
export function failureOf(error: unknown): CallResult {
  const text = messageOf(error);
  if (error instanceof UpstreamRefusal) return refusal(`The app refused: ${text}`);
  if (error instanceof ToolRefusal) return refusal(text);
  if (error instanceof NotLinked) {
    const reason = "Your account in the app is not linked.";
    return toolError("refused", text, { detail: "no live token is linked", reason, mayPass: true });
  }
  if (error instanceof HostUnavailable) {
    const detail = messageOf(error.cause).slice(0, 200);
    return toolError("failed", text, { detail, reason: NO_ANSWER, mayPass: true, thrown: error });
  }
  if (!(error instanceof Refusal))
    return toolError("failed", "The tool failed.", { reason: "An error on this server.", thrown: error });
  return error.kind === "invalidParams" && error.data?.field !== "name"
    ? toolError("invalid", text, { reason: "What the assistant sent does not fit the tool." })
    : toolError("refused", text, { reason: "This connection is not allowed that.", thrown: error });
}

/** For a write that may have been carried out. `words` are the app's, which the record does not get. */
export function outcomeUnknown(detail: string, words?: string): CallResult {
  const text = `The outcome is unknown (${withWords(detail, words)}). The app may or may not have carried this out. It was not sent again: read the item before you repeat it.`;
  return toolError("unknown", text, { detail, reason: "The app gave no clear answer. Look at the item." });
}

/** For a call that the app gave no result for. Throws HostUnavailable for a read that may work later. */
export function noResult({ reason, words, wasSent, isLasting }: Unanswered, writes: boolean): CallResult {
  if (writes && wasSent) return outcomeUnknown(reason, words);
  if (!writes && !isLasting) throw new HostUnavailable(reason);
  const advice = isLasting ? "The same call would fail again." : "It is safe to try again later.";
  const text = `${writes ? "Nothing was done" : "This cannot be read"} (${withWords(reason, words)}). ${advice}`;
  const forPerson = isLasting ? "The app could not take it." : NO_ANSWER;
  return toolError("failed", text, { detail: reason, reason: forPerson, mayPass: !isLasting });
}

export function textIn({ content }: CallToolResult): string {
  return content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
}

/** The values in a write's result. Those of a sentence are its words, and any word with a digit may be an id. */
export function answerIn(result: CallToolResult): unknown {
  const text = textIn(result);
  const json = parseJson(text) ?? result.structuredContent;
  const { rows, result: only } = Object(json);
  const answer = rows ?? only ?? json ?? text;
  if (typeof answer !== "string") return answer;
  const words = answer.slice(0, 2000).match(/[\p{L}\p{N}]+([-./_][\p{L}\p{N}]+)*/gu) ?? [];
  return { id: words.filter((word) => /\d/.test(word)), words };
}

function withWords(reason: string, words: string | undefined): string {
  return words ? `${reason}: ${words}` : reason;
}
