import type { CallToolResult, Tool as ToolListing } from "@modelcontextprotocol/server";
import { z } from "zod";
import { securitySchemes } from "../auth/oauth/metadata.ts";
import type { ToolCall } from "../auth/tool-calls.ts";
import type { Core } from "../core.ts";
import { type Caller, mayCall } from "../feed/caller.ts";
import { invalidParams, notAMember, Refusal } from "../feed/refusal.ts";
import { WAIT_TOOL } from "../source/catalog.ts";
import { inputSchemaOf, ROW_LIMIT, rowsSchema, runReadTool } from "./read-tool.ts";
import { describeWaitTool, runWaitTool, waitInputSchema, waitResultSchema } from "./wait-tool.ts";

const READ_ONLY = { readOnlyHint: true, destructiveHint: false, idempotentHint: true, openWorldHint: false };

export async function listTools({ feed, settings }: Core, caller: Caller): Promise<ToolListing[]> {
  const { tools, events } = await feed.offer(caller);
  const listings = Array.from(tools, ([name, tool]) =>
    listing(name, `${tool.description} (at most ${ROW_LIMIT} rows)`, inputSchemaOf(tool), rowsSchema),
  );
  if (events.length > 0)
    listings.push(listing(WAIT_TOOL, describeWaitTool(events), waitInputSchema, waitResultSchema));
  return listings.map((tool) => ({ ...tool, securitySchemes: securitySchemes(settings, tool.name) }));
}

/** Runs a tool. The call is on record before its result leaves. */
export async function callTool(
  core: Core,
  caller: Caller,
  request: { name: string; arguments?: unknown },
  signal: AbortSignal,
): Promise<CallToolResult> {
  const { name, arguments: args = {} } = request;
  let outcome: ToolCall["outcome"] = "ok";
  try {
    const result =
      name === WAIT_TOOL
        ? await runWaitTool(core, caller, args, signal)
        : await runOffered(core, caller, name, args);
    return { content: [{ type: "text", text: JSON.stringify(result) }], structuredContent: result };
  } catch (error) {
    const isBadInput =
      error instanceof Refusal && error.kind === "invalidParams" && error.data?.field !== "name";
    outcome = isBadInput ? "invalid" : error instanceof Refusal ? "refused" : "failed";
    // MCP wants a mistake in the arguments as a result, which the model reads and can correct.
    if (isBadInput) return { content: [{ type: "text", text: error.message }], isError: true };
    throw error;
  } finally {
    await core.toolCalls.record(caller, name, outcome);
  }
}

async function runOffered(
  core: Core,
  caller: Caller,
  name: string,
  args: unknown,
): ReturnType<typeof runReadTool> {
  const inquiry = core.access.inquire();
  if (!(await core.feed.memberOf(inquiry, caller))) throw notAMember();
  const tool = core.catalog.tools.get(name);
  if (!tool || !mayCall(caller, name) || !(await inquiry.isOffered(caller.subject, tool))) {
    throw invalidParams("name", `there is no tool named "${name.slice(0, 128)}"`);
  }
  return runReadTool(core, caller, tool, args);
}

function listing(name: string, description: string, input: z.ZodObject, output: z.ZodObject): ToolListing {
  return {
    name,
    description,
    inputSchema: z.toJSONSchema(input, { io: "input", unrepresentable: "any" }) as ToolListing["inputSchema"],
    outputSchema: z.toJSONSchema(output) as ToolListing["outputSchema"],
    annotations: READ_ONLY,
  };
}
