import type { Logins } from "../feed/logins.ts";
import { HostUnavailable, invalidParams } from "../feed/refusal.ts";
import type { ApiClient } from "../source/api/client.ts";
import type { Login, RequestTemplate, RequestTool } from "../source/api/contract.ts";
import { pick } from "../source/api/pick.ts";
import { BadArgument, fillPath } from "../source/api/template.ts";
import type { Row } from "../source/contract.ts";
import { type CallResult, outcomeUnknown, success, toolError } from "./result.ts";

/** A request's method and path, for the record. Refuses arguments that cannot stand in it. */
export function describeRequest({ request }: RequestTool, input: Row, subject: string | null): string {
  try {
    return `${request.method.toUpperCase()} ${fillPath(request, { ...input, subject })}`.slice(0, 200);
  } catch (error) {
    throw error instanceof BadArgument ? invalidParams(`arguments.${error.field}`, error.problem) : error;
  }
}

/** Makes a tool's one request, as the caller. `confirmRight` is called when its turn has come, and may throw. */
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
  if (!writes && outcome.type !== "unanswered") await logins.verify(login);
  if (outcome.type === "ok") {
    const confirmed = readBack && (await confirm(api, login, readBack, input).catch(() => undefined));
    return confirmed ?? success(outcome.value ?? { done: true, status: outcome.status });
  }
  if (outcome.type === "refused")
    return toolError("refused", `The app refused: ${outcome.reason}`, `HTTP ${outcome.status}`);
  if (!writes) throw new HostUnavailable(outcome.reason);
  if (outcome.wasSent) return outcomeUnknown(outcome.reason);
  return toolError(
    "failed",
    `Nothing was done (${outcome.reason}). It is safe to try again later.`,
    outcome.reason,
  );
}

/** What a write has left, or undefined if that cannot be read: one can hand an item out of one's own sight. */
async function confirm(
  api: ApiClient,
  login: Login,
  { pick: expression = "$", ...request }: RequestTemplate,
  input: Row,
): Promise<CallResult | undefined> {
  const outcome = await api.send(login, request, input);
  if (outcome.type !== "ok") return undefined;
  const part = await pick(expression, outcome.value, { ...input, subject: login.subject });
  const text =
    "The app took the request, but the change is not there. This person may not be allowed to make it.";
  return part === undefined ? toolError("refused", text, "the app ignored the change") : success(part);
}
