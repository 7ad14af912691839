import { ifReplaced } from "../auth/accounts/sessions.ts";
import type { Member } from "../feed/access/holder.ts";
import type { Logins } from "../feed/logins.ts";
import { HostUnavailable, ifUnanswered, invalidParams } from "../feed/refusal.ts";
import { type Clock, MINUTE, SECOND } from "../runtime/clock.ts";
import { within } from "../runtime/deadline.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import { RateLimit } from "../runtime/rate-limit.ts";
import type { Login } from "../source/api/contract.ts";
import { unanswered } from "../source/api/outcome.ts";
import { type Upstream, UpstreamFailure, type UpstreamTool, upstreamWrites } from "../source/api/upstream.ts";
import { type Catalog, WAIT_TOOL } from "../source/catalog.ts";
import type { Row, Subject } from "../source/contract.ts";
import { respelled } from "./arguments.ts";
import { type CallResult, noResult, refusal, textIn, UpstreamRefusal } from "./result.ts";

/** A listing waits this long for an upstream that hangs, and then shows our own tools and its last known ones. */
const LIST_PATIENCE_MS = 3 * SECOND;

interface Call {
  input: Row;
  signal?: AbortSignal;
  /** Called just before it is sent, and may throw. */
  confirmRight(): void;
}

interface Parts {
  upstream: Upstream;
  logins: Logins;
  catalog: Catalog;
  clock: Clock;
  logger: Logger;
}

/** What is wrong where an upstream tool has the name of one of ours, which then hides it. */
export function clashOf({ tools }: Catalog, { name }: UpstreamTool, url: string): string | undefined {
  if (name !== WAIT_TOOL && !tools.has(name)) return undefined;
  const ours = name === WAIT_TOOL ? `Wakeline's built-in ${name}` : `source.tools.${name}`;
  return `${ours} and the tool "${name}" of source.upstream (${url}) have the same name`;
}

/** The upstream server's tools as one caller has them. It is called with their linked token, never their client's. */
export class UpstreamTools {
  readonly #warnings: RateLimit;

  constructor(private readonly parts: Parts) {
    this.#warnings = new RateLimit({ burst: 1, perSecond: SECOND / MINUTE }, parts.clock);
  }

  /** Never fails: while the upstream is down, these are the tools that it listed last. */
  async list(subject: Subject, member: Member): Promise<UpstreamTool[]> {
    const { upstream } = this.parts;
    const login = await this.#loginOf(subject, member).catch(ifUnanswered(undefined));
    if (!login) return [];
    const tools = await within(LIST_PATIENCE_MS, this.#tools(login, false).catch(ifUnanswered(undefined)));
    return tools ?? this.#withoutClashes(upstream.lastTools(login) ?? []);
  }

  /** A tool as the upstream describes it at this moment, and the way to call it. Throws HostUnavailable. */
  async find(
    subject: Subject,
    member: Member,
    name: string,
  ): Promise<{ tool: UpstreamTool; call(call: Call): Promise<CallResult> } | undefined> {
    const login = await this.#loginOf(subject, member);
    // Afresh, so that a tool which has begun to write is not called on the strength of an old listing.
    const tool = login && (await this.#tools(login, true)).find((one) => one.name === name);
    if (!tool) return undefined;
    const again = async (call: Call) =>
      this.#call((await this.#loginOf(subject, member)) as Login, tool, call);
    return { tool, call: (call) => this.#call(login, tool, call).catch(ifReplaced(() => again(call))) };
  }

  async #call(login: Login, tool: UpstreamTool, { input, signal, confirmRight }: Call): Promise<CallResult> {
    const { upstream, logins } = this.parts;
    const writes = upstreamWrites(tool);
    // A server that takes a dead token for a visitor would read or write as one.
    if (login.token !== undefined) await logins.verify(login);
    confirmRight();
    try {
      const result = await upstream.call(login, tool, input, signal);
      return result.isError ? { ...refusal(textIn(result)), result } : { result, outcome: "ok" };
    } catch (error) {
      if (!(error instanceof UpstreamFailure)) throw error;
      const { wasRejected, isLasting, message: words } = error;
      if (wasRejected && isLasting) return refusal(`The app refused: ${words}`);
      const facts = { wasSent: !wasRejected, isLasting, words: wasRejected || isLasting ? words : undefined };
      return noResult(unanswered("the upstream server gave no result", facts), writes);
    }
  }

  async #tools(login: Login, afresh: boolean): Promise<UpstreamTool[]> {
    const { upstream, logins, logger } = this.parts;
    try {
      const { tools, flaws } = await upstream.tools(login, { afresh });
      for (const flaw of flaws.filter((text) => this.#warnings.take(text)))
        logger.warn({ error: flaw }, "the upstream's listing has a flaw");
      return this.#withoutClashes(tools);
    } catch (error) {
      const isRefusal = error instanceof UpstreamFailure && error.wasRejected && error.isLasting;
      if (isRefusal && login.token !== undefined) await logins.verify(login);
      if (this.#warnings.take("down"))
        logger.warn({ error: messageOf(error) }, "the upstream server does not answer");
      // A 404 is also what a proxy answers while the upstream is being deployed.
      throw isRefusal && error.status !== 404
        ? new UpstreamRefusal(error.message)
        : new HostUnavailable(error);
    }
  }

  #withoutClashes(tools: UpstreamTool[]): UpstreamTool[] {
    const { catalog, upstream, logger } = this.parts;
    return tools.filter((tool) => {
      const clash = clashOf(catalog, tool, upstream.settings.url);
      if (clash && this.#warnings.take(clash)) logger.error({ error: clash }, "an upstream tool is left out");
      return !clash;
    });
  }

  /** Nothing for a workspace key, unless the upstream is the same for everyone. */
  async #loginOf(subject: Subject, member: Member): Promise<Login | undefined> {
    const { upstream, logins } = this.parts;
    if (subject === null) return upstream.needs === "nothing" ? { subject: "" } : undefined;
    return upstream.needs === "token" ? logins.loginOf(subject, member) : { subject };
  }
}

/** A call's arguments as the upstream gets them. It checks them itself. */
export function upstreamInput(tool: UpstreamTool, args: unknown): Row {
  const input = respelled(args, tool.inputSchema) as Row;
  // Such an id was rounded when the call was parsed, and would name another item.
  JSON.stringify(input, (name, value) => {
    if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) <= 2 ** 64)
      throw invalidParams(
        `arguments.${name}`,
        "is too large to stay exact as a number; send its digits as a string",
      );
    return value;
  });
  return input;
}
