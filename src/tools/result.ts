import type { CallToolResult } from "@modelcontextprotocol/server";
import type { ToolCall } from "../auth/tool-calls.ts";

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

/** A tool error, which the model reads and can act on. */
export function toolError(outcome: CallResult["outcome"], text: string, detail?: string): CallResult {
  return { outcome, detail, result: { content: [{ type: "text", text }], isError: true } };
}

export function outcomeUnknown(detail: string): CallResult {
  const text = `The outcome is unknown (${detail}). The app may or may not have carried this out. It was not sent again: read the item before you repeat it.`;
  return toolError("unknown", text, detail);
}
