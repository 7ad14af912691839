import { messageOf } from "../../runtime/errors.ts";
import { quoteLargeIntegers } from "../../runtime/json.ts";
import type { Row } from "../contract.ts";
import type { ApiSettings, RequestTemplate } from "./contract.ts";
import { pick } from "./pick.ts";
import { AppBusy } from "./queue.ts";

const MAX_REASON_LENGTH = 500;
/** What a request for an item is refused with. */
const REFUSALS = [401, 403, 404, 410];
/** The connection was never made, so the app cannot have seen the request. */
const NOT_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** What came of one request. No secret is in it. */
export type ApiOutcome =
  /** `value` is what `pick` makes of the whole `answer`. Both are undefined where a write was answered with no body. */
  | { type: "ok"; status: number; value: unknown; answer: unknown }
  /** A dead token gets one too, as a visitor would. `isPage` marks words that are not JSON, as a proxy's are. */
  | { type: "refused"; status: number; reason: string; isPage: boolean }
  /** Neither. A write that `wasSent` may have been carried out. `isBusy` marks a rate limit, the app's or our own. */
  | { type: "unanswered"; reason: string; wasSent: boolean; isBusy: boolean };

export async function outcomeOf(
  { error }: ApiSettings,
  template: RequestTemplate,
  values: Row,
  { status, text }: { status: number; text: string },
): Promise<ApiOutcome> {
  const writes = template.method !== "get";
  const answer = parseJson(text);
  const isPage = answer === undefined && text.trim() !== "";
  const refused = (reason: string): ApiOutcome => ({
    type: "refused",
    status,
    reason: reason.trim().slice(0, MAX_REASON_LENGTH),
    isPage,
  });
  const isClientError = status >= 400 && status < 500;
  if (writes ? isClientError && status !== 429 && status !== 408 : REFUSALS.includes(status))
    return refused(`HTTP ${status} ${text.trimStart().startsWith("<") ? "" : text}`);
  if (status >= 300) {
    const reason = `HTTP ${status}${status < 400 ? ", a redirect, which is not followed" : ""}`;
    return unanswered(reason, { wasSent: !isClientError, isBusy: status === 429 });
  }
  if (answer === undefined && (isPage || !writes))
    return unanswered(`HTTP ${status}, with an answer that is not JSON`, { wasSent: true });
  if (answer === undefined) return { type: "ok", status, value: undefined, answer };

  const reason = error && (await pick(error, answer));
  if (reason) return refused(typeof reason === "string" ? reason : JSON.stringify(reason));
  const value = template.pick ? await pick(template.pick, answer, values) : answer;
  // A write has happened, whatever its answer holds.
  return value === undefined && !writes ? refused("Not found") : { type: "ok", status, value, answer };
}

export function failureOf(error: unknown): ApiOutcome {
  const cause = (error as Error).cause ?? error;
  const isBusy = error instanceof AppBusy;
  const wasSent = !isBusy && !NOT_SENT.includes(String((cause as NodeJS.ErrnoException).code));
  return unanswered(messageOf(cause), { wasSent, isBusy });
}

export function unanswered(reason: string, { wasSent = false, isBusy = false } = {}): ApiOutcome {
  return { type: "unanswered", reason, wasSent, isBusy };
}

/** Whether an answer says that a cache gave it. It may then be the one that somebody else got. */
export function isFromCache(headers: Headers): boolean {
  const isHit = ([name, value]: [string, string]): boolean =>
    name.includes("cache") && !name.endsWith("control") && /(?<![a-z-])(hit|stale)\b/i.test(value);
  return Number(headers.get("age")) > 0 || [...headers].some(isHit);
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(quoteLargeIntegers(text));
  } catch {
    return undefined;
  }
}
