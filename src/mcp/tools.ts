import type { CallToolResult, Tool as ToolListing } from "@modelcontextprotocol/server";
import { securitySchemes } from "../auth/oauth/metadata.ts";
import type { Core } from "../core.ts";
import type { Caller } from "../feed/caller.ts";
import { WAIT_TOOL } from "../source/catalog.ts";
import { success } from "../tools/result.ts";
import { describeTool, parseArguments } from "../tools/toolbox.ts";
import { describeWaitTool, runWaitTool, waitInputSchema, waitResultSchema } from "./wait-tool.ts";

export async function listTools({ toolbox, feed, settings }: Core, caller: Caller): Promise<ToolListing[]> {
  const [tools, { events }] = await Promise.all([toolbox.offer(caller), feed.offer(caller)]);
  const listings = tools.map(({ listing }) => listing);
  if (events.length > 0)
    listings.push(describeTool(WAIT_TOOL, describeWaitTool(events), waitInputSchema, waitResultSchema));
  return listings.map((tool) => ({
    ...tool,
    securitySchemes: securitySchemes(settings, tool.name, tool.annotations?.readOnlyHint !== true),
  }));
}

export function callTool(
  core: Core,
  caller: Caller,
  { name, arguments: args = {} }: { name: string; arguments?: unknown },
  signal: AbortSignal,
): Promise<CallToolResult> {
  if (name !== WAIT_TOOL) return core.toolbox.call(caller, name, args, signal);
  const run = async () =>
    success(await runWaitTool(core, caller, parseArguments(waitInputSchema, args), signal));
  return core.toolbox.record(caller, name, async () => ({ writes: false, run }));
}
