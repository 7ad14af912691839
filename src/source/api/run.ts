// The one runner of requests. It makes a request's `before` steps in order, fills its placeholders from the arguments,
// the session and what those steps picked, sends it, and reads the answer. A login is only such steps, made with the
// person's secret, whose cookies and values are kept.
//
// Example: an edit has "before": { "csrf": … }. That read picks "ab12+\", the edit's form gets it for {csrf}, and if
// the answer repeats it, the agent reads "[hidden]".
import type { Row } from "../contract.ts";
import type { Answer } from "./answer.ts";
import type { ApiSettings, Login, RequestTemplate } from "./contract.ts";
import { credentialsOf, headersFor, withBasic } from "./credentials.ts";
import { evaluate } from "./expression.ts";
import {
  type ApiOutcome,
  failureOf,
  outcomeOf,
  type Reading,
  type Refused,
  refusesItem,
  type StepOutcome,
  stepOutcomeOf,
  type Unanswered,
  unanswered,
} from "./outcome.ts";
import { type Hide, hiding, sessionSecrets, tokenSecrets, writtenSecrets } from "./secrets.ts";
import { newSession, type Session } from "./session.ts";
import { BadArgument, fillRequest, placeholdersOf, stepsOf } from "./template.ts";
import type { Transport } from "./transport.ts";

/** Nobody: the app gets none of `api.headers`. */
export const VISITOR: Login = { subject: "" };

/** One request and its steps, made as one person in one turn of theirs. */
export class Run {
  /** The answer that ended it, if that says that the app is overloaded. */
  overload: Answer | undefined;
  /** What `before` has picked. */
  readonly #fetched: Row = {};
  #session: Session | undefined;

  constructor(
    private readonly settings: ApiSettings,
    private readonly transport: Transport,
    private readonly login: Login,
  ) {
    this.#session = login.session;
  }

  /** `beforeSending` is called after the steps, if there are any. Throws only what that throws, or a BadArgument. */
  async request(request: RequestTemplate, args: Row, beforeSending?: () => unknown): Promise<ApiOutcome> {
    const failure = await this.#fetchBefore(request, args, Object.keys(args));
    if (failure) return failure;
    if (request.before) await beforeSending?.();
    return this.exchange(request, args, outcomeOf);
  }

  /** A request whose value is a secret. Its `pick` also has the session's `$cookies`. */
  async step(request: RequestTemplate, args: Row): Promise<StepOutcome> {
    const read = (reading: Reading): Promise<StepOutcome> =>
      stepOutcomeOf({ ...reading, variables: { cookies: this.#session?.cookies(), ...reading.variables } });
    return (await this.#fetchBefore(request, args)) ?? this.exchange(request, args, read);
  }

  /** Makes the steps of `before`, and returns nothing unless one fails. */
  async #fetchBefore(
    request: RequestTemplate,
    args: Row,
    itemNames: string[] = [],
  ): Promise<Refused | Unanswered | undefined> {
    for (const [name, step] of Object.entries(stepsOf(request))) {
      // A CSRF token often counts only beside the cookie that came with it.
      this.#session ??= await newSession();
      const outcome = await this.step(step, args);
      const reason = `the request for {${name}}, which comes first,`;
      if (outcome.type === "unanswered")
        return { ...outcome, reason: `${reason} failed: ${outcome.reason}`, wasSent: false };
      if (outcome.type === "refused") {
        // The refusal of a step that looks the item up is a refusal of the item.
        const namesItem = placeholdersOf(step).some((used) => itemNames.includes(used));
        if (outcome.otherwise || (namesItem && refusesItem(outcome))) return outcome;
        return unanswered(`${reason} was refused`, { words: outcome.reason, isLasting: true });
      }
      this.#fetched[name] = outcome.value;
    }
    return undefined;
  }

  /** Sends a request without its steps, and has `read` say what the answer means. */
  async exchange<Outcome>(
    request: RequestTemplate,
    args: Row,
    read: (reading: Reading) => Promise<Outcome>,
  ): Promise<Outcome | Unanswered> {
    const { settings, transport, login } = this;
    const variables = { ...args, subject: login.subject, ...login.session?.values, ...this.#fetched };
    const hideToken = hiding([
      ...tokenSecrets({ ...settings.headers, ...request.headers }, login),
      ...writtenSecrets(request),
    ]);
    // The answer may replace cookies, and echo the old ones or the new.
    const secrets = (): string[] => sessionSecrets({ ...login, session: this.#session }, this.#fetched);
    const sent = secrets();
    const hideSession: Hide = (value) => hiding([...sent, ...secrets()])(value);
    const hide: Hide = (value) => hideSession(hideToken(value));
    try {
      const toSend = { ...variables, ...(await converted(request, args)) };
      const own = fillRequest({ ...request, headers: withBasic(request.headers ?? {}, login) }, toSend);
      const shared = login === VISITOR ? {} : headersFor(settings, login);
      const { followsRedirects } = request;
      const outgoing = { ...own, headers: { ...shared, ...own.headers }, followsRedirects };
      const answer = await transport.send({ ...outgoing, session: this.#session });
      if (answer.status === 429 || answer.status === 503) this.overload = answer;
      return await read({
        ...answer,
        json: hideToken(answer.json),
        request,
        error: settings.error,
        variables: { headers: hideToken(Object.fromEntries(answer.headers)), ...variables },
        hide,
        hideSession,
      });
    } catch (error) {
      if (!(error instanceof BadArgument)) return failureOf(error, hide);
      // The caller can mend an argument, but not a credential or a value that a step picked.
      if (error.field in args || !(error.field in { ...credentialsOf(login), ...this.#fetched })) throw error;
      return unanswered(`{${error.field}} ${error.problem}`, { isLasting: true });
    }
  }
}

/** The arguments that have a `send`, as it converts them. */
async function converted({ spellings = {} }: RequestTemplate, args: Row): Promise<Row> {
  const values: Row = {};
  for (const [name, { send }] of Object.entries(spellings)) {
    if (!send || args[name] === undefined) continue;
    values[name] = await evaluate(send, args[name]).catch((error) => {
      throw new BadArgument(name, error.message);
    });
  }
  return values;
}
