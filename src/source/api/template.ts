// Fills a request's placeholders so that arguments stay data. Each is escaped for where it stands, is put in
// once and never looked at again, and cannot leave its path segment.
//
// Example: "/repos/{repository}/issues?q={text}", where repository spans two segments, with "a/b" and "x&y={z}",
// gives "/repos/a/b/issues?q=x%26y%3D%7Bz%7D". The repositories "a/..", "a" and "a/b/c" are refused.
import { isRecord } from "../../runtime/json.ts";
import type { Row } from "../contract.ts";
import { escapeForUrl } from "../link.ts";
import { mapValues, textsIn } from "../walk.ts";
import { isRead, type Method, methodsOf, pathOf, type Spelling } from "./config.ts";
import type { RequestTemplate } from "./contract.ts";

const PLACEHOLDER = /\{(\w+)\}/g;

/** An argument that cannot stand where its placeholder does, and so cannot name an item of the app. */
export class BadArgument extends Error {
  override name = "BadArgument";

  constructor(
    readonly field: string,
    readonly problem: string,
  ) {
    super(`${field}: ${problem}`);
  }
}

/** The names of the placeholders in a text, or anywhere among the values of a JSON body. */
export function placeholdersIn(template: unknown): string[] {
  return textsIn(template).flatMap((text) => Array.from(text.matchAll(PLACEHOLDER), ([, name = ""]) => name));
}

/** The placeholders in a request, in the order in which it sends them. Those of its steps are not among them. */
export function placeholdersOf(request: RequestTemplate): string[] {
  return placeholdersIn([request.headers, pathOf(request), request.body, request.form]);
}

/** The steps of a request's `before`, by name. */
export function stepsOf({ before = {}, spellings }: RequestTemplate): Record<string, RequestTemplate> {
  return mapValues(before, (step) => ({ ...step, spellings }));
}

/** A request as it is sent. */
export interface FilledRequest {
  method: Method;
  reads: boolean;
  path: string;
  headers: Record<string, string>;
  body: string | undefined;
}

/** Throws a BadArgument for a value that cannot stand where it should. */
export function fillRequest(request: RequestTemplate, given: Row): FilledRequest {
  const args = withListsJoined(given, request.spellings);
  const [method = "get"] = methodsOf(request);
  const [type, body] = request.form
    ? ["application/x-www-form-urlencoded", fillForm(request.form, args)]
    : ["application/json", JSON.stringify(fillBody(request.body, args))];
  const headers = {
    ...(body !== undefined && { "content-type": type }),
    ...fillHeaders(request.headers ?? {}, args),
  };
  return { method, reads: isRead(request), path: fillPath(request, args), headers, body };
}

/** A header whose argument is absent is left out. Errors do not quote the value, as fetch's would. */
export function fillHeaders(headers: Record<string, string>, args: Row): Record<string, string> {
  const cookies = Object.entries(headers).find(([header]) => /^cookie$/i.test(header))?.[1] ?? "";
  const asValue = (name: string, isQuoted: boolean): string => {
    const text = textOf(args[name], isQuoted);
    if (cookies.includes(`={${name}}`) && text.includes(";"))
      throw new BadArgument(name, "goes in a cookie, so it must not hold a ;");
    if (/[^ -~]/.test(text))
      throw new BadArgument(name, "goes in a header, so it must be plain ASCII on one line");
    return text;
  };
  const complete = Object.entries(headers).filter(([, template]) => isComplete(template, args));
  return Object.fromEntries(
    complete.map(([name, template]) => [name.toLowerCase(), fillText(template, asValue)]),
  );
}

/** A query parameter whose argument is absent is left out, and one whose argument is a list is repeated. */
export function fillPath(request: RequestTemplate, args: Row): string {
  const asSegments = (name: string): string => pathSegments(name, args[name], request.spellings?.[name]);
  const fillParameter = (parameter: string): string[] => {
    // A value such as "rest_route=/posts/{id}" is a path to the app, whatever it is to HTTP.
    if (parameter.includes("=/")) return [fillText(parameter, asSegments)];
    const list = placeholdersIn(parameter).find((name) => Array.isArray(args[name]));
    const each = list ? (args[list] as unknown[]).map((item) => ({ ...args, [list]: item })) : [args];
    return each.map((values) =>
      fillText(parameter, (name, isQuoted) => escapeForUrl(textOf(values[name], isQuoted))),
    );
  };
  const [route = "", ...query] = choosePath(request, args).split("?");
  const parameters = query
    .join("?")
    .split("&")
    .filter((parameter) => parameter !== "" && isComplete(parameter, args))
    .flatMap(fillParameter);
  return fillText(route, asSegments) + (parameters.length > 0 ? `?${parameters.join("&")}` : "");
}

/** A string that is just a placeholder takes the argument with its type. An absent argument drops its key or item. */
export function fillBody(template: unknown, args: Row): unknown {
  if (typeof template === "string") {
    if (!isComplete(template, args)) return undefined;
    const [only] = placeholdersIn(template);
    return only && template === `{${only}}`
      ? args[only]
      : fillText(template, (name, isQuoted) => textOf(args[name], isQuoted));
  }
  if (Array.isArray(template))
    return template.map((item) => fillBody(item, args)).filter((item) => item !== undefined);
  return isRecord(template) ? mapValues(template, (value) => fillBody(value, args)) : template;
}

/** Of several paths, the first stands in for an absent argument, and "*" for any other value. */
export function choosePath(request: RequestTemplate, args: Row): string {
  const path = pathOf(request);
  if (typeof path === "string") return path;
  const [argument = "", paths = {}] = Object.entries(path)[0] ?? [];
  const value = String(args[argument] ?? Object.keys(paths)[0]);
  const chosen = new Map(Object.entries(paths)).get(value) ?? paths["*"];
  if (!chosen) throw new BadArgument(argument, `must be one of ${Object.keys(paths).join(", ")}`);
  return chosen;
}

/** A field whose argument is absent is left out, and one that is a list is repeated. */
function fillForm(form: Row, args: Row): string {
  const fields = Object.entries(form).flatMap(([name, template]) =>
    [fillBody(template, args) ?? []].flat(2).map((value): [string, string] => [name, textOf(value)]),
  );
  return String(new URLSearchParams(fields));
}

function withListsJoined(args: Row, spellings: Record<string, Spelling> = {}): Row {
  const joined = { ...args };
  for (const [name, { separator }] of Object.entries(spellings)) {
    const items = args[name];
    if (!separator || !Array.isArray(items)) continue;
    if (items.some((item) => String(item).includes(separator)))
      throw new BadArgument(name, `no item may hold "${separator}"`);
    joined[name] = items.join(separator);
  }
  return joined;
}

function fillText(template: string, spell: (name: string, isQuoted: boolean) => string): string {
  // Text with braces of its own is JSON or GraphQL, in which an argument must not end the string that it stands in.
  const isCode = template.replace(PLACEHOLDER, "").includes("{");
  const isQuoted = (at: number): boolean =>
    isCode && template.slice(0, at).replace(/\\./g, "").split('"').length % 2 === 0;
  return template.replace(PLACEHOLDER, (_, name: string, at: number) => spell(name, isQuoted(at)));
}

function textOf(value: unknown, isQuoted = false): string {
  const text = value instanceof Object ? JSON.stringify(value) : String(value);
  return isQuoted ? JSON.stringify(text).slice(1, -1) : text;
}

function isComplete(template: string, args: Row): boolean {
  return placeholdersIn(template).every((name) => args[name] !== undefined);
}

// Escaping is not enough: many servers decode %2F and resolve dots before they route, and Tomcat reads "..;" as "..".
function pathSegments(name: string, value: unknown, { segments: count = 1 }: Spelling = {}): string {
  if (value === undefined || value === null) throw new BadArgument(name, "is needed for this kind of item");
  const parts = String(value).split("/");
  if (typeof count === "number" && parts.length !== count)
    throw new BadArgument(
      name,
      count === 1 ? "must not hold a /" : `must be ${count} names with a / between them`,
    );
  if (parts.some((part) => /^\.{0,2}(;|$)|[\\\p{Cc}]|%(2e|2f|5c)/iu.test(part)))
    throw new BadArgument(
      name,
      "must be a name: not empty, not dots, and with no backslash, control character or escape",
    );
  return parts.map(escapeForUrl).join(count === "escaped" ? "%2F" : "/");
}
