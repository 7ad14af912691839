import type { CallToolResult, Tool as ToolListing } from "@modelcontextprotocol/server";
import { z } from "zod";
import { ifReplaced } from "../auth/accounts/sessions.ts";
import type { Approval } from "../auth/approvals.ts";
import type { Access } from "../feed/access/access.ts";
import { type AccessCheck, needsOfScope } from "../feed/access/check.ts";
import type { Member } from "../feed/access/holder.ts";
import { type Caller, mayCall, type Person } from "../feed/caller.ts";
import type { Feed } from "../feed/feed.ts";
import type { Logins } from "../feed/logins.ts";
import { invalidParams, notAMember, parseParams, Refusal } from "../feed/refusal.ts";
import { toJsonSchema } from "../runtime/json-schema.ts";
import { inWords } from "../runtime/words.ts";
import type { ApiClient } from "../source/api/client.ts";
import type { Login } from "../source/api/contract.ts";
import { upstreamWrites } from "../source/api/upstream.ts";
import type { AnyTool, Catalog } from "../source/catalog.ts";
import { aimOf } from "./aim.ts";
import { respelled } from "./arguments.ts";
import { describeRequest, runRequestTool } from "./request-tool.ts";
import { type CallResult, failureOf, ToolRefusal } from "./result.ts";
import { ROW_LIMIT, rowsSchema, runReadingTool, runWritingTool } from "./row-tool.ts";
import { type UpstreamTools, upstreamInput } from "./upstream-tools.ts";
import type { ReadyCall, ReadyWrite, Records, Writer } from "./writer.ts";

const MAX_TITLE_LENGTH = 80;

/** A tool as one person is offered it. */
export interface OfferedTool {
  name: string;
  title: string;
  writes: boolean;
  listing: ToolListing;
}

type Prepare = () => Promise<ReadyWrite | Pick<ReadyCall, "run">>;

interface Parts extends Records {
  writer: Writer;
  catalog: Catalog;
  feed: Feed;
  access: Access;
  api: ApiClient | undefined;
  logins: Logins;
  upstreamTools: UpstreamTools | undefined;
}

/**
 * Every tool, whichever kind: a query, a function, a request to the app's API, or one of the upstream server's.
 * Watching is no authority to act, so a tool that writes is offered only to a connection that was given it by name.
 */
export class Toolbox {
  constructor(private readonly parts: Parts) {}

  async offer(person: Person): Promise<OfferedTool[]> {
    const { catalog, access, upstreamTools } = this.parts;
    const check = access.newCheck();
    const member = await this.#memberOf(check, person);
    const listOurs = async ([name, tool]: [string, AnyTool]): Promise<ToolListing[]> =>
      (await this.#isOffered(check, person, name, tool)) ? [listingOf(name, tool)] : [];
    const [ours, theirs = []] = await Promise.all([
      Promise.all(Array.from(catalog.tools, listOurs)),
      upstreamTools?.list(person.subject, member),
    ]);
    const allowed = theirs.filter((tool) => mayCall(person, tool.name, upstreamWrites(tool)));
    return [...ours.flat(), ...allowed].map((listing) => ({
      name: listing.name,
      title: titleOf({ ...listing, ...catalog.tools.get(listing.name) }),
      writes: upstreamWrites(listing),
      listing,
    }));
  }

  call(caller: Caller, name: string, args: unknown, signal: AbortSignal): Promise<CallToolResult> {
    return this.record(caller, name, () => this.#prepare(caller, name, args, signal));
  }

  /** Runs a call and records it. A read is on record before its result leaves, and the Writer records a write. */
  async record(caller: Caller, name: string, prepare: Prepare): Promise<CallToolResult> {
    const { store, catalog, toolCalls, writer, findCaller } = this.parts;
    // A call can wait long for the app, and its person may end or narrow the connection meanwhile.
    const confirmRight = (): void => {
      const now = findCaller(caller.connectionId);
      if (!now || !mayCall(now, name))
        throw new Refusal("forbidden", "This connection is no longer allowed that");
    };
    const note = async (ended: CallResult): Promise<CallResult> => {
      const writes = catalog.tools.get(name)?.writes ?? false;
      const { outcome, detail, reason } = ended;
      await store.commit(() =>
        toolCalls.add(caller, { tool: name, writes, outcome, detail, reason: writes ? reason : null }),
      );
      return ended;
    };

    const { result, thrown } = await prepare().then(
      (call) =>
        "aim" in call ? writer.write(caller, call) : call.run(confirmRight).catch(failureOf).then(note),
      (error) => note(failureOf(error)),
    );
    if (thrown) throw thrown;
    return result;
  }

  /** Checks a write that was kept for approval, as if it were made now, and sends it. */
  async callApproved(caller: Caller, approval: Approval): Promise<void> {
    const call = await this.#prepare(caller, approval.tool, JSON.parse(approval.arguments));
    if (!("aim" in call)) throw invalidParams("name", `"${approval.tool}" no longer writes`);
    await this.parts.writer.writeApproved(caller, call, approval);
  }

  async #prepare(caller: Caller, name: string, args: unknown, signal?: AbortSignal): ReturnType<Prepare> {
    const { catalog, access, upstreamTools } = this.parts;
    const check = access.newCheck();
    const member = await this.#memberOf(check, caller);
    const tool = catalog.tools.get(name);
    const isCandidate = !tool && (mayCall(caller, name) || mayCall(caller, name, true));
    const found = isCandidate ? await upstreamTools?.find(caller.subject, member, name) : undefined;
    const writes = found ? upstreamWrites(found.tool) : (tool?.writes ?? false);
    let call: ReadyCall;
    if (tool && (await this.#isOffered(check, caller, name, tool)))
      call = await this.#prepareOwn(caller, member, tool, args);
    else if (found && mayCall(caller, name, writes)) {
      const input = upstreamInput(found.tool, args);
      call = { args: input, input, run: (confirmRight) => found.call({ input, signal, confirmRight }) };
    } else {
      const mayNotAct = writes && !mayCall(caller, name, true);
      const why = mayNotAct ? " for this connection, which was not allowed to act with it" : "";
      throw invalidParams("name", `there is no tool named "${name.slice(0, 128)}"${why}`);
    }
    if (!writes) return call;
    const title = titleOf(found?.tool ?? { ...tool, name });
    return { ...call, tool: name, title, aim: aimOf(catalog, tool, call.input) };
  }

  async #prepareOwn({ subject }: Caller, member: Member, tool: AnyTool, args: unknown): Promise<ReadyCall> {
    const { access, api, logins, logger } = this.parts;
    const input = parseArguments(inputSchemaOf(tool), args);
    if (!("request" in tool) && !tool.writes)
      return { args, input, run: () => runReadingTool(access, subject, tool, input) };

    // Nothing can be taken back afterwards, so the scope is checked on what the call is aimed at.
    const target = "request" in tool || !tool.target ? input : await access.ask(() => tool.target?.(input));
    const held =
      target && (await access.newCheck().keepHeld(subject, [target], (row) => needsOfScope(tool.scope, row)));
    if (!held?.length) throw new ToolRefusal("There is no such item, or you have no access to it.");
    if (!("request" in tool))
      return {
        args,
        input,
        run: (confirmRight) => runWritingTool(logger, subject, tool, input, confirmRight),
      };

    const request = describeRequest(tool, input, subject);
    const loginOf = () => logins.loginOf(subject as string, member);
    const login = await loginOf();
    const run: ReadyCall["run"] = (confirmRight) => {
      const runAs = (login: Login) =>
        runRequestTool({ api: api as ApiClient, logins }, login, tool, input, confirmRight);
      return runAs(login).catch(ifReplaced(() => loginOf().then(runAs)));
    };
    return { args, input, request, run };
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

/** What people call a tool. Past a short first sentence, a description is written for a model. */
function titleOf({ name, title, annotations, description = "" }: Omit<ToolListing, "inputSchema">): string {
  const [sentence = ""] = description.trim().split(/\.(?:\s|$)|\n/);
  const own = sentence.length <= MAX_TITLE_LENGTH && sentence;
  return (title || annotations?.title || own || inWords(name)).slice(0, MAX_TITLE_LENGTH);
}

/** A call's arguments, however its client spells them. Throws a Refusal for those that do not fit. */
export function parseArguments<Schema extends z.ZodObject>(schema: Schema, args: unknown): z.output<Schema> {
  const parsed = schema.safeParse(args);
  if (parsed.success) return parsed.data;
  return parseParams(schema, respelled(args, jsonSchemaOf(schema)), "arguments");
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
  const hints = { readOnlyHint: false, destructiveHint: tool.destructive ?? true, idempotentHint: false };
  return {
    ...listing,
    title: tool.title,
    annotations: { ...listing.annotations, ...(tool.writes && hints) },
  };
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
