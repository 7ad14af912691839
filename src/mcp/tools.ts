import type { CallToolResult, Tool as ToolListing } from "@modelcontextprotocol/server";
import type { Approval } from "../auth/approvals.ts";
import { securitySchemes } from "../auth/oauth/metadata.ts";
import { type Caller, mayCall } from "../feed/caller.ts";
import { invalidParams, notAMember } from "../feed/refusal.ts";
import { APPROVAL_TOOL, WAIT_TOOL } from "../source/catalog.ts";
import { APPROVAL_TOOL_DESCRIPTION, approvalInputSchema, statusOf } from "../tools/approval-tool.ts";
import { success } from "../tools/result.ts";
import { describeTool, parseArguments } from "../tools/toolbox.ts";
import type { ToolParts } from "./call.ts";
import { describeWaitTool, runWaitTool, waitInputSchema, waitResultSchema } from "./wait-tool.ts";

const LATEST_APPROVALS = 20;

export async function listTools(parts: ToolParts, caller: Caller): Promise<ToolListing[]> {
  const { toolbox, feed, settings } = parts;
  const [tools, { events }] = await Promise.all([toolbox.offer(caller), feed.offer(caller)]);
  const hasApprovals = hasApprovalTool(parts, caller);
  const listings = tools
    .map(({ listing }) => listing)
    .filter(({ name }) => !hasApprovals || name !== APPROVAL_TOOL);
  if (events.length > 0)
    listings.push(describeTool(WAIT_TOOL, describeWaitTool(events), waitInputSchema, waitResultSchema));
  if (hasApprovals)
    listings.push(describeTool(APPROVAL_TOOL, APPROVAL_TOOL_DESCRIPTION, approvalInputSchema));
  return listings.map((tool) => ({
    ...tool,
    securitySchemes: securitySchemes(settings, tool.name, tool.annotations?.readOnlyHint !== true),
  }));
}

export function callTool(
  parts: ToolParts,
  caller: Caller,
  { name, arguments: args = {} }: { name: string; arguments?: unknown },
  signal: AbortSignal,
): Promise<CallToolResult> {
  const builtIn = (run: () => Promise<unknown>): Promise<CallToolResult> =>
    parts.toolbox.record(caller, name, async () => ({ run: () => run().then(success) }));
  if (name === WAIT_TOOL)
    return builtIn(async () => runWaitTool(parts, caller, parseArguments(waitInputSchema, args), signal));
  if (name === APPROVAL_TOOL && hasApprovalTool(parts, caller))
    return builtIn(() => tellApprovals(parts, caller, args));
  return parts.toolbox.call(caller, name, args, signal);
}

/** The tool is listed only to a connection that can use it, since each listing takes room in a model's context. */
function hasApprovalTool({ catalog, approvals }: ToolParts, { connectionId, asks }: Caller): boolean {
  return (
    !catalog.tools.has(APPROVAL_TOOL) && (asks.length > 0 || approvals.latestOf(connectionId, 1).length > 0)
  );
}

async function tellApprovals(
  { feed, access, approvals }: ToolParts,
  caller: Caller,
  args: unknown,
): Promise<object> {
  const { id } = parseArguments(approvalInputSchema, args);
  if (!(await feed.memberOf(access.newCheck(), caller))) throw notAMember();
  const tell = (one: Approval): object => statusOf(one, mayCall(caller, one.tool, true));
  if (!id) return { calls: approvals.latestOf(caller.connectionId, LATEST_APPROVALS).map(tell) };
  const approval = approvals.find(id);
  if (approval?.connectionId === caller.connectionId) return { calls: [tell(approval)] };
  throw invalidParams("arguments.id", "this connection has no such call");
}
