// An app may well echo a secret, and whatever it answers can reach an agent, a log or a page.
import { unescape as percentDecoded } from "node:querystring";
import { textsIn } from "../walk.ts";
import { pathOf } from "./config.ts";
import type { Login, RequestTemplate } from "./contract.ts";
import { credentialsOf } from "./credentials.ts";
import { placeholdersIn } from "./template.ts";

const SECRET_HEADER = /auth(?!or\b)|key|token|secret|cookie/i;
const SECRET_PARAMETER = /(^|[_-]|api|access|auth|client)(auth|key|token|secret|password)$/i;
/** A shorter text is no secret, and blanking it would damage ordinary answers. */
const MIN_SECRET_LENGTH = 8;
/** Short cookies hold preferences, such as a language. */
const MIN_COOKIE_LENGTH = 16;

/** Returns a text or some JSON with "[hidden]" in place of each secret. */
export type Hide = <Value>(value: Value) => Value;

/** A person's token, and the operator's secrets among these headers. */
export function tokenSecrets(headers: Record<string, string>, { token = "" }: Login): string[] {
  const operators = Object.entries(headers)
    .filter(([name, value]) => SECRET_HEADER.test(name) && placeholdersIn(value).length === 0)
    .map(([, value]) => value.replace(/^\w+ /, ""));
  return [Buffer.from(token).toString("base64"), token, token.slice(token.indexOf(":") + 1), ...operators];
}

/** The operator's secrets that are written into a request's query, form or body, as in "?api_key=${KEY}". */
export function writtenSecrets(request: RequestTemplate): string[] {
  const { form, body } = request;
  const parameters = textsIn(pathOf(request)).flatMap((one) => [...new URLSearchParams(one.split("?")[1])]);
  const fields = [form, body].flatMap((part) => (part instanceof Object ? Object.entries(part) : []));
  return [...parameters, ...fields]
    .filter(([name, value]) => SECRET_PARAMETER.test(name) && placeholdersIn(value).length === 0)
    .flatMap(([, value]) => textsIn(value));
}

/** A request's path, filled or not, for a message or a record. */
export function pathToShow(request: RequestTemplate, path = String(pathOf(request))): string {
  return hiding(writtenSecrets(request))(path);
}

/** What the app has handed out: a session's cookies and values, and `fetched`. The person's name and id are no secret. */
export function sessionSecrets(login: Login, fetched: unknown): string[] {
  const cookies = Object.values(login.session?.cookies() ?? {})
    .filter(({ length }) => length >= MIN_COOKIE_LENGTH)
    .flatMap((value) => [value, percentDecoded(value)]);
  const { subject, user } = credentialsOf(login);
  return [...cookies, ...textsIn([login.session?.values, fetched])].filter(
    (text) => text !== subject && text !== user,
  );
}

export function hiding(secrets: string[]): Hide {
  const spellings = secrets
    .filter(({ length }) => length >= MIN_SECRET_LENGTH)
    .flatMap((secret) => {
      const inJson = JSON.stringify(secret).slice(1, -1);
      const inForm = String(new URLSearchParams({ "": secret })).slice(1);
      return [secret, inJson, inJson.replaceAll("/", "\\/"), inForm, inForm.replaceAll("+", "%20")];
    });
  const longestFirst = [...new Set(spellings)].sort((a, b) => b.length - a.length);
  const inText = (text: string): string =>
    text.length < MIN_SECRET_LENGTH
      ? text
      : longestFirst.reduce((rest, secret) => rest.replaceAll(secret, "[hidden]"), text);

  function hide(value: unknown): unknown {
    if (typeof value === "string") return inText(value);
    if (typeof value === "number") return longestFirst.includes(String(value)) ? "[hidden]" : value;
    if (Array.isArray(value)) return value.map(hide);
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([key, child]) => [inText(key), hide(child)]));
  }
  return longestFirst.length > 0 ? (hide as Hide) : (value) => value;
}
