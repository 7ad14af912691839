// What an answer means. The same answer tells a reader and a writer different things:
//
//   The app answers                    A read         A write
//   2xx JSON                           ok             ok
//     … that `api.error` explains,     refused        refused
//       or in which `pick` finds nothing
//   204, where there is a `pick`       refused        ok
//   2xx text, or nothing               text           ok or text; but without a 201, markup or text in place of JSON says nothing
//   401, 403, 404, 410                 refused        refused
//   another 4xx but 408 and 429        unanswered     refused
//   anything else                      unanswered     unanswered
import { messageOf } from "../../runtime/errors.ts";
import type { Row } from "../contract.ts";
import type { Answer } from "./answer.ts";
import { isRead } from "./config.ts";
import type { RequestTemplate } from "./contract.ts";
import { ExpressionFailure } from "./expression.ts";
import { pick, pickOrEmptyList } from "./pick.ts";
import { AppBusy } from "./queue.ts";
import type { Hide } from "./secrets.ts";

const MAX_WORDS_LENGTH = 500;
const NO_CONTENT = 204;
/** What a request for an item is refused with. */
const REFUSALS = [401, 403, 404, 410];
/** The connection was never made, so the app cannot have seen the request. */
const NOT_SENT =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT|ERR_SSL_WRONG_VERSION_NUMBER)$|CERT|^UNABLE_TO_/;

/** What came of one request. */
export type ApiOutcome = Json | Text | Refused | Unanswered;
export type StepOutcome = { type: "value"; value: unknown } | Refused | Unanswered;

/** Its `value` and `answer` are undefined where a write was answered with no body. */
interface Json extends Pick<Answer, "status" | "hasStrayOutput"> {
  type: "ok";
  /** What `pick` makes of the answer. No secret is in it. */
  value: unknown;
  /** The whole answer, to judge by. It may hold a session's secrets, so it must not be passed on or logged. */
  answer: unknown;
  /** The answer's headers, with secrets hidden. */
  headers: Row;
  /** Hides this request's secrets in what a later one brings. */
  hide: Hide;
  /** The body as it was written, where the app calls it plain text and there is no `pick`. */
  text?: string;
}

interface Text extends Pick<Answer, "status" | "text" | "isCut">, Pick<Json, "hide"> {
  type: "text";
}

/** The app said no. That may be only because the token is dead, so that it took the person for a visitor. */
export interface Refused {
  type: "refused";
  status: number;
  /** In the app's own words, where it has any. */
  reason: string;
  /** The answer has a body that is not JSON, so it may be a proxy's or a firewall's. */
  isPage: boolean;
  /** The app gave its JSON, and `pick` found nothing in it. */
  isByPick?: boolean;
  /** The config's `otherwise`, where `pick` found nothing. */
  otherwise?: string;
}

export interface Unanswered {
  type: "unanswered";
  /** Fit for a log: it holds nothing of the app's data. */
  reason: string;
  /** What the app said, for the person who asked. */
  words?: string;
  /** A write may have been carried out. */
  wasSent: boolean;
  /** The cause is a rate limit, the app's or our own. */
  isBusy: boolean;
  /** Asking again would bring the same. */
  isLasting: boolean;
}

/** An answer, in whose `json` tokens are already hidden, and what it is read with. */
export interface Reading extends Answer {
  request: RequestTemplate;
  /** `api.error` */
  error: string | undefined;
  variables: Row;
  hide: Hide;
  /** Hides only the session's secrets. It is applied after `pick`, since a cookie may hold the id that shows an item. */
  hideSession: Hide;
}

/** Reads an answer by the table above. */
export async function outcomeOf(reading: Reading): Promise<ApiOutcome> {
  const { request, status, text, isCut, hasStrayOutput, variables, hide, hideSession } = reading;
  const type = reading.headers.get("content-type") ?? "";
  const reads = isRead(request);
  const isPlain = reads && !request.pick && /^text\/(?!html)/i.test(type);
  // A tool that asks for text is reading a file, whose content must not be taken for an error of the app's.
  const wantsText = Object.entries(request.headers ?? {}).some((pair) => /^accept,text\//i.test(`${pair}`));
  const json = isPlain && wantsText ? undefined : reading.json;
  const failure = await failureIn({ ...reading, json }, reads);
  if (failure?.type === "unanswered" && request.followsRedirects === false && status >= 300 && status < 400)
    return { ...failure, reason: `${failure.reason} without a "found" that tells this item from any other` };
  if (failure) return failure;

  const headers = hide(Object.fromEntries(reading.headers));
  const ok = { type: "ok", status, headers, hasStrayOutput, hide } as const;
  if (json !== undefined) {
    // An empty list is a read's answer. It does not show that a write was done.
    const value = request.pick ? await (reads ? pickOrEmptyList : pick)(request.pick, json, variables) : json;
    if (value !== undefined)
      return { ...ok, value: hideSession(value), answer: json, text: isPlain ? hide(text) : undefined };
    if (reads) return nothingPicked(reading);
    return nothingPicked(reading, `its answer does not show that this was done: ${wordsIn(reading)}`);
  }
  if (reads && request.pick && status === NO_CONTENT) return nothingPicked(reading);
  if (!reads && text.trim() === "") return { ...ok, value: undefined, answer: undefined };

  const lasting = (reason: string, words?: string) =>
    unanswered(`HTTP ${status}, ${reason}`, { wasSent: true, isLasting: true, words });
  if (isCut && (request.pick || /json/i.test(type)))
    return lasting("with an answer that is larger than 4 MiB");
  if (text.includes("\0")) return lasting("with an answer that is neither JSON nor text");
  // A page in the app's place, such as one to sign in on or one that tells of a crash, comes with a 2xx too.
  const isOdd =
    request.pick || /json/i.test(type) || /<\/?[a-z][^>]*>|fatal error/i.test(text.slice(0, 2000));
  if (reads ? request.pick : status !== 201 && isOdd)
    return lasting("with an answer that is not JSON", wordsIn(reading));
  return { type: "text", status, text: hide(text), isCut, hide };
}

/** For a step of `before` or `api.login`, whose `value` is a secret. Its `pick` can read text too. */
export async function stepOutcomeOf(reading: Reading): Promise<StepOutcome> {
  const { request, status, json, text, variables } = reading;
  // A form that signs someone in answers with a redirect.
  const isSentOn = !isRead(request) && [302, 303].includes(status);
  const failure = !isSentOn && (await failureIn(reading, false));
  if (failure) return failure;
  if (!request.pick) return { type: "value", value: undefined };
  const value = await pickOrEmptyList(request.pick, json ?? text, variables);
  // Its answer is not quoted: the secret may be in there under another key.
  if (value === undefined) return { ...refused(reading, "Not found"), otherwise: request.otherwise };
  return { type: "value", value };
}

/** What a request that threw has come to. */
export function failureOf(error: unknown, hide: Hide = (value) => value): Unanswered {
  if (error instanceof AppBusy) return unanswered(error.message, { isBusy: true });
  if (error instanceof ExpressionFailure)
    return unanswered(error.message, {
      wasSent: true,
      isLasting: error.thrown === undefined,
      words: error.thrown && clipped(hide(error.thrown)),
    });
  return unanswered(hide(connectionProblem(error)), { wasSent: !NOT_SENT.test(codeOf(error)) });
}

/** What fetch has failed on, with Node's code for it. */
export function connectionProblem(error: unknown): string {
  const [message, code] = [messageOf((error as Error).cause ?? error), codeOf(error)];
  if (code.startsWith("ERR_SSL_")) return `TLS fails (${code})`;
  return message.includes(code) ? message : `${message} (${code})`;
}

/** Why an outcome brings no JSON to judge by. */
export function whyNoJson(outcome: Exclude<ApiOutcome, Json>): string {
  return outcome.type === "text" ? `HTTP ${outcome.status}, with an answer that is not JSON` : outcome.reason;
}

/** Where a redirect leads, without the parts in which an app puts secrets. */
export function redirectTarget(headers: Headers): string {
  return (headers.get("location") ?? "nowhere").replace(/^(.*?\/\/)[^/]*@|[?#;].*/g, "$1");
}

export function unanswered(reason: string, more: Partial<Unanswered> = {}): Unanswered {
  return { type: "unanswered", reason, wasSent: false, isBusy: false, isLasting: false, ...more };
}

/** Whether a step's refusal is one that a read could get for its item. */
export function refusesItem({ status }: Refused): boolean {
  return status < 300 || REFUSALS.includes(status);
}

/** Whether the same request would get the same status later. */
export function isLastingStatus(status: number): boolean {
  return status < 500 ? status !== 408 && status !== 429 : status === 501 || status === 505;
}

/** What an answer says by its status, or by `api.error`, unless that is success. */
async function failureIn(reading: Reading, reads: boolean): Promise<Refused | Unanswered | undefined> {
  const { status, headers, json, error, hide } = reading;
  if (status < 300) {
    const reason = error && json !== undefined && hide(await pick(error, json));
    if (!reason) return undefined;
    return refused(reading, clipped(typeof reason === "string" ? reason : JSON.stringify(reason)));
  }
  const isLasting = isLastingStatus(status);
  if (status < 400) {
    const reason = `HTTP ${status}, a redirect to ${clipped(hide(redirectTarget(headers)))}, which is not followed`;
    return unanswered(reason, { wasSent: true, isLasting });
  }
  const words = wordsIn(reading);
  if (reads ? REFUSALS.includes(status) : status < 500 && isLasting)
    return refused(reading, `HTTP ${status} ${words}`.trim());
  return unanswered(`HTTP ${status}`, { wasSent: status >= 500, isBusy: status === 429, isLasting, words });
}

function refused({ status, json, text }: Answer, reason: string): Refused {
  return { type: "refused", status, reason, isPage: json === undefined && text.trim() !== "" };
}

function nothingPicked(reading: Reading, reason = "Not found"): Refused {
  return { ...refused(reading, reason), isByPick: true, otherwise: reading.request.otherwise };
}

function wordsIn({ json, text, hide }: Reading): string {
  if (json !== undefined) return clipped(JSON.stringify(hide(json)));
  return text.trimStart().startsWith("<") ? "" : clipped(hide(text));
}

function clipped(text: string): string {
  return text.trim().slice(0, MAX_WORDS_LENGTH);
}

function codeOf(error: unknown): string {
  const { code } = ((error as Error).cause ?? error) as { code?: unknown };
  return typeof code === "string" ? code : "";
}
