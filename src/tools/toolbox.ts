import type { CallToolResult, Tool as ToolListing } from "@modelcontextprotocol/server";
import { z } from "zod";
import { ifReplaced } from "../auth/accounts/sessions.ts";
import type { ToolCalls } from "../auth/tool-calls.ts";
import type { Access } from "../feed/access/access.ts";
import { type AccessCheck, type Member, needsOfScope } from "../feed/access/check.ts";
import { type Caller, type FindCaller, mayCall, type Person } from "../feed/caller.ts";
import type { Feed } from "../feed/feed.ts";
import type { Logins } from "../feed/logins.ts";
import {
  HostUnavailable,
  invalidParams,
  NotLinked,
  notAMember,
  parseParams,
  Refusal,
} from "../feed/refusal.ts";
import { messageOf } from "../runtime/errors.ts";
import { toJsonSchema } from "../runtime/json-schema.ts";
import type { Logger } from "../runtime/logger.ts";
import type { ApiClient } from "../source/api/client.ts";
import type { Login } from "../source/api/contract.ts";
import { upstreamWrites } from "../source/api/upstream.ts";
import type { AnyTool, Catalog } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import { respelled } from "./arguments.ts";
import { describeRequest, runRequestTool } from "./request-tool.ts";
import { type CallResult, toolError } from "./result.ts";
import { ROW_LIMIT, rowsSchema, runReadingTool, runWritingTool } from "./row-tool.ts";
import { UpstreamRefusal, type UpstreamTools } from "./upstream-tools.ts";

/** A tool as one person is offered it. */
export interface OfferedTool {
  name: string;
  description: string | undefined;
  writes: boolean;
  listing: ToolListing;
}

/** A call that has passed every check. `target` says what a write is aimed at. */
interface ReadyCall {
  writes: boolean;
  target?: string;
  run(): Promise<CallResult>;
}

interface Parts {
  catalog: Catalog;
  feed: Feed;
  access: Access;
  findCaller: FindCaller;
  api: ApiClient | undefined;
  logins: Logins;
  upstream: UpstreamTools | undefined;
  toolCalls: ToolCalls;
  logger: Logger;
}

/**
 * Every tool, whichever kind: a query, a function, a request to the app's API, or one of the upstream server's.
 * Watching is no authority to act, so a tool that writes is offered only to a connection that was given it by name.
 */
export class Toolbox {
  constructor(private readonly parts: Parts) {}

  async offer(person: Person): Promise<OfferedTool[]> {
    const { catalog, access, upstream } = this.parts;
    const check = access.newCheck();
    const member = await this.#memberOf(check, person);
    const [ours, theirs = []] = await Promise.all([
      Promise.all(
        Array.from(catalog.tools, async ([name, tool]) =>
          (await this.#isOffered(check, person, name, tool)) ? [listingOf(name, tool)] : [],
        ),
      ),
      upstream?.list(person.subject, member),
    ]);
    return [...ours.flat(), ...theirs.filter((tool) => mayCall(person, tool.name, upstreamWrites(tool)))].map(
      (listing) => ({
        name: listing.name,
        description: catalog.tools.get(listing.name)?.description ?? listing.description,
        writes: upstreamWrites(listing),
        listing,
      }),
    );
  }

  call(caller: Caller, name: string, args: unknown, signal: AbortSignal): Promise<CallToolResult> {
    return this.record(caller, name, () => this.#prepare(caller, name, args, signal));
  }

  /** Runs a call and records it. A write is on record before it is sent, and a read before its result leaves. */
  async record(caller: Caller, name: string, prepare: () => Promise<ReadyCall>): Promise<CallToolResult> {
    const { toolCalls, catalog } = this.parts;
    let writeId: number | undefined;
    let call: ReadyCall | undefined;
    const note = async ({ outcome, detail: reason }: Omit<CallResult, "result">): Promise<void> => {
      const detail = [call?.writes && call.target, reason].filter(Boolean).join(": ") || null;
      const writes = call?.writes ?? catalog.tools.get(name)?.writes ?? false;
      if (writeId === undefined) await toolCalls.record(caller, { tool: name, writes, outcome, detail });
      // The write has happened, and the agent must hear so even if the disk is full.
      else await toolCalls.settle(writeId, outcome, detail).catch(() => {});
    };

    let ended: CallResult;
    try {
      call = await prepare();
      if (call.writes)
        writeId = await toolCalls.record(caller, {
          tool: name,
          writes: true,
          outcome: "unknown",
          detail: call.target ?? null,
        });
      ended = await call.run();
    } catch (error) {
      const answer = asToolError(error);
      if (!answer) {
        const detail = error instanceof HostUnavailable ? messageOf(error.cause).slice(0, 200) : undefined;
        await note({ outcome: error instanceof Refusal ? "refused" : "failed", detail });
        throw error;
      }
      ended = answer;
    }
    await note(ended);
    return ended.result;
  }

  async #prepare(caller: Caller, name: string, args: unknown, signal: AbortSignal): Promise<ReadyCall> {
    const { catalog, access, upstream } = this.parts;
    const check = access.newCheck();
    const member = await this.#memberOf(check, caller);
    const tool = catalog.tools.get(name);
    if (tool && (await this.#isOffered(check, caller, name, tool)))
      return this.#prepareOwn(caller, member, name, tool, parseArguments(inputSchemaOf(tool), args));

    const isCandidate = !tool && (mayCall(caller, name) || mayCall(caller, name, true));
    const found = isCandidate ? await upstream?.find(caller.subject, member, name) : undefined;
    const writes = found ? upstreamWrites(found.tool) : (tool?.writes ?? false);
    const confirmRight = (): void => this.#confirmRight(caller, name, writes);
    if (found && mayCall(caller, name, writes))
      return { writes, run: () => found.call({ args, signal, confirmRight }) };
    const remedy =
      writes && !mayCall(caller, name, true)
        ? " for this connection, which was not allowed to act with it"
        : "";
    throw invalidParams("name", `there is no tool named "${name.slice(0, 128)}"${remedy}`);
  }

  async #prepareOwn(
    caller: Caller,
    member: Member,
    name: string,
    tool: AnyTool,
    input: Row,
  ): Promise<ReadyCall> {
    const { subject } = caller;
    const { access, api, logins, logger } = this.parts;
    if (!("request" in tool) && !tool.writes)
      return { writes: false, run: () => runReadingTool(access, subject, tool, input) };

    // Nothing can be taken back afterwards, so the scope is checked on what the call is aimed at.
    const target = "request" in tool || !tool.target ? input : await access.ask(() => tool.target?.(input));
    const held =
      target && (await access.newCheck().keepHeld(subject, [target], (row) => needsOfScope(tool.scope, row)));
    const writes = tool.writes === true;
    if (!held?.length)
      return {
        writes,
        run: async () => toolError("refused", "There is no such item, or you have no access to it."),
      };
    const confirmRight = (): void => this.#confirmRight(caller, name, writes);
    if (!("request" in tool)) {
      confirmRight();
      return { writes, run: () => runWritingTool(logger, subject, tool, input) };
    }

    const described = describeRequest(tool, input, subject);
    const loginOf = () => logins.loginOf(subject as string, member);
    const runAs = (login: Login) =>
      runRequestTool({ api: api as ApiClient, logins }, login, tool, input, confirmRight);
    const login = await loginOf();
    return {
      writes,
      target: described,
      run: () => runAs(login).catch(ifReplaced(() => loginOf().then(runAs))),
    };
  }

  /** A call can wait long for the app, and its person may end or narrow the connection meanwhile. */
  #confirmRight({ connectionId }: Caller, name: string, writes: boolean): void {
    const caller = this.parts.findCaller(connectionId);
    if (!caller || !mayCall(caller, name, writes))
      throw new Refusal("forbidden", "This connection is no longer allowed that. Nothing was done");
  }

  async #memberOf(check: AccessCheck, person: Person): Promise<Member> {
    const member = await this.parts.feed.memberOf(check, person);
    if (!member) throw notAMember();
    return member;
  }

  async #isOffered(check: AccessCheck, person: Person, name: string, tool: AnyTool): Promise<boolean> {
    // A workspace key has no account in the app.
    if ("request" in tool && person.subject === null) return false;
    return mayCall(person, name, tool.writes) && check.isOffered(person.subject, tool);
  }
}

/** MCP wants what the model can mend, or must pass on to the person, as a result and not as an error. */
function asToolError(error: unknown): CallResult | undefined {
  if (error instanceof UpstreamRefusal) return toolError("refused", `The app refused: ${error.message}`);
  if (error instanceof NotLinked) return toolError("refused", error.message, "no live token is linked");
  const isBadInput =
    error instanceof Refusal && error.kind === "invalidParams" && error.data?.field !== "name";
  return isBadInput ? toolError("invalid", error.message) : undefined;
}

/** A call's arguments, however its client spells them. Throws a Refusal for those that do not fit. */
export function parseArguments<Schema extends z.ZodObject>(schema: Schema, args: unknown): z.output<Schema> {
  const parsed = schema.safeParse(args);
  return parsed.success
    ? parsed.data
    : parseParams(schema, respelled(args, jsonSchemaOf(schema)), "arguments");
}

function jsonSchemaOf(input: z.ZodObject): ToolListing["inputSchema"] {
  return toJsonSchema(input, "input") as ToolListing["inputSchema"];
}

function inputSchemaOf(tool: AnyTool): z.ZodObject {
  return (tool.input ?? z.object({})).strict();
}

function listingOf(name: string, tool: AnyTool): ToolListing {
  const givesRows = !("request" in tool) && !tool.writes;
  const description = givesRows ? `${tool.description} (at most ${ROW_LIMIT} rows)` : tool.description;
  const listing = describeTool(name, description, inputSchemaOf(tool), givesRows ? rowsSchema : undefined);
  if (!tool.writes) return listing;
  const annotations = {
    readOnlyHint: false,
    destructiveHint: tool.destructive ?? true,
    idempotentHint: false,
    openWorldHint: false,
  };
  return { ...listing, annotations };
}

/** The listing of a tool that only reads. */
export function describeTool(
  name: string,
  description: string,
  input: z.ZodObject,
  output?: z.ZodObject,
): ToolListing {
  return {
    name,
    description,
    inputSchema: jsonSchemaOf(input),
    outputSchema: output && (toJsonSchema(output) as ToolListing["outputSchema"]),
    annotations: { readOnlyHint: true, destructiveHint: false, idempotentHint: true, openWorldHint: false },
  };
}
