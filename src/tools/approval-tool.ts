// What an agent is told of its calls that wait for approval. It can read their state, and cannot approve them.
import { z } from "zod";
import type { Approval } from "../auth/approvals.ts";
import { isoTime } from "../runtime/clock.ts";
import { APPROVAL_TOOL } from "../source/catalog.ts";
import { type CallResult, toolError } from "./result.ts";

export const APPROVAL_TOOL_DESCRIPTION = "Tells what became of your calls that had to wait for approval";

export const approvalInputSchema = z.strictObject({
  id: z.string().optional().describe("The id that the call was given. Leave it out for the latest calls"),
});

const WHY: Record<Approval["why"], string> = {
  asks: "The user approves each use of this tool.",
  turns: "Agents have been answering each other with no person in between, so stop here.",
};

/** The outcomes for which an agent is told another word. */
const STATES: Partial<Record<Approval["outcome"], string>> = {
  ok: "done",
  refused: "failed",
  invalid: "failed",
};

/** A tool error, since a result would have to fit the tool's own output schema, and could pass for "done". */
export function waitsForApproval({ id, why, expiresAt }: Approval, connectionsUrl: string): CallResult {
  const text = `Waiting for approval: nothing was done yet. ${WHY[why]} They decide at ${connectionsUrl}, until ${isoTime(expiresAt)}. If they approve, it runs by itself, so do not repeat it or try another way. ${APPROVAL_TOOL} with id "${id}" tells what became of it.`;
  return toolError("waiting", text);
}

/** `mayRead` is false once the connection has lost the tool, and with it what the app answered. */
export function statusOf(approval: Approval, mayRead: boolean): object {
  const { id, tool, item, outcome, approvedAt, calledAt, result, reason } = approval;
  const state = outcome === "waiting" && approvedAt !== null ? "approved" : (STATES[outcome] ?? outcome);
  const said = (mayRead && outcome !== "waiting" && outcome !== "sending" && (result ?? reason)) || undefined;
  return { id, tool, item: item ?? undefined, state, calledAt: isoTime(calledAt), result: said };
}
