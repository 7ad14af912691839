import type { Logins } from "../feed/logins.ts";
import { invalidParams } from "../feed/refusal.ts";
import { parseJson } from "../runtime/json.ts";
import type { ApiClient } from "../source/api/client.ts";
import { pathOf } from "../source/api/config.ts";
import type { Login, RequestTemplate, RequestTool } from "../source/api/contract.ts";
import type { ApiOutcome, Refused } from "../source/api/outcome.ts";
import { isEmptyList } from "../source/api/pick.ts";
import { pathToShow } from "../source/api/secrets.ts";
import {
  BadArgument,
  type FilledRequest,
  fillRequest,
  placeholdersIn,
  stepsOf,
} from "../source/api/template.ts";
import type { Row } from "../source/contract.ts";
import { type CallResult, noResult, refusal, success, textResult, toolError } from "./result.ts";

const REFUSALS: Record<number, string> = {
  401: "The app did not accept your token.",
  403: "The app does not allow you to do this.",
  404: "The app has no such item, or does not show it to you.",
  410: "The item is gone.",
};

/** A request's method and path, for the record. Refuses arguments that cannot stand in it, or in its steps. */
export function describeRequest(
  { request, input: { shape } }: RequestTool,
  input: Row,
  subject: string | null,
): string {
  const fill = (one: RequestTemplate): FilledRequest => {
    // What a session or a `before` fills in is a secret.
    const others = placeholdersIn(pathOf(one)).filter((name) => !Object.hasOwn(shape, name));
    const hidden = Object.fromEntries(others.map((name) => [name, "hidden"]));
    return fillRequest(one, { ...hidden, ...input, subject });
  };
  try {
    Object.values(stepsOf(request)).forEach(fill);
    const { method, path } = fill(request);
    return `${method.toUpperCase()} ${pathToShow(request, path)}`.slice(0, 200);
  } catch (error) {
    throw error instanceof BadArgument ? invalidParams(`arguments.${error.field}`, error.problem) : error;
  }
}

/**
 * Makes a tool's one request, as the caller. `confirmRight` is called when its turn has come, and may throw.
 * It throws LoginReplaced only while nothing has been changed.
 */
export async function runRequestTool(
  { api, logins }: { api: ApiClient; logins: Logins },
  login: Login,
  { request, writes, readBack }: RequestTool,
  input: Row,
  confirmRight: () => void,
): Promise<CallResult> {
  // An app that takes a dead token for a visitor would let the visitor write.
  if (writes) await logins.verify(login);
  const outcome = await api.send(login, request, async () => {
    confirmRight();
    return input;
  });
  // It would also show the visitor's view as the person's. Asking afterwards covers a token that has just died.
  if (!writes && (outcome.type !== "unanswered" || outcome.isLasting)) await logins.verify(login);

  if (outcome.type === "refused" && outcome.otherwise)
    return refusal(outcome.otherwise, "pick found nothing");
  if (outcome.type === "refused")
    return toolError("refused", `The app refused: ${outcome.reason}`, {
      detail: `HTTP ${outcome.status}`,
      reason: refusalInWords(outcome),
    });
  if (outcome.type === "unanswered") return noResult(outcome, writes);
  const confirmed = readBack && (await api.send(login, readBack, input).then(confirmedBy, () => undefined));
  if (confirmed) return { ...confirmed, result: outcome.hide(confirmed.result) };
  const done = { done: true, status: outcome.status };
  if (outcome.type === "ok" && outcome.text !== undefined && !writes) {
    // A file may happen to be JSON, and must reach the agent as it is written.
    const { result } = textResult(outcome.text, false);
    return { outcome: "ok", result: { ...success(outcome.value).result, content: result.content } };
  }
  if (outcome.type === "ok") return success(outcome.value ?? (writes ? done : null));
  return writes
    ? success({ ...done, text: outcome.text.trim().slice(0, 500) })
    : textResult(outcome.text, outcome.isCut);
}

/** A refusal for the person on whose behalf the call was made. Most apps put their own sentence under `message` or `error`. */
function refusalInWords({ status, reason }: Refused): string {
  const { message, error } = Object(parseJson(reason.replace(/^HTTP \d+/, "")));
  const said = [message, error, status < 300 && reason].find((one) => typeof one === "string" && one !== "");
  const gist = REFUSALS[status] ?? "The app did not accept it.";
  return said ? `${gist} It said: ${said}` : gist;
}

/** The result that `readBack` shows. Undefined if it cannot be read, as when the write hid the item from its writer. */
function confirmedBy(readBack: ApiOutcome): CallResult | undefined {
  if (readBack.type === "ok" && !isEmptyList(readBack.value)) return success(readBack.value);
  if (readBack.type === "refused" && readBack.otherwise)
    return refusal(readBack.otherwise, "the app ignored the change");
  const isMissing = readBack.type === "ok" || (readBack.type === "refused" && readBack.isByPick);
  const text =
    "The app took the request, but the change is not there. This person may not be allowed to make it.";
  return isMissing
    ? toolError("refused", text, {
        detail: "the app ignored the change",
        reason: "The app ignored it. You may not be allowed to do this.",
      })
    : undefined;
}
