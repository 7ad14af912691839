// The mistakes in a config's requests. One function judges them all, given the placeholders that each may use.
import { childOf } from "../../runtime/outline.ts";
import { isRead, METHODS, methodsOf, pathOf, type RequestConfig } from "../api/config.ts";
import { needsOf, TOKEN_PLACEHOLDERS } from "../api/credentials.ts";
import { placeholdersIn } from "../api/template.ts";
import { type Report, under } from "../report.ts";
import type { Declarations, DeclaredTool } from "./config.ts";
import { detailOf } from "./fields.ts";

const GRAPHQL = /^\s*(#.*\s*)*((query|mutation|fragment)\b[^{]*\{(?!\w+\}[^}]*$)|\{\s*\w+\s*[({])/;

/** What a request may use, and whether it may write. */
interface Place {
  input: DeclaredTool["input"];
  /** The placeholders that are not arguments. */
  given: string[];
  /** The placeholders that the steps after it will pick. */
  later?: string[];
  mayWrite: boolean;
}

export function checkServers(report: Report, { api, upstream }: Declarations): void {
  checkHeaders(under(report, "upstream"), upstream?.headers ?? {}, ["token", "subject"]);
  if (upstream && needsOf(upstream) === "token" && !(api && needsOf(api) === "token"))
    report(
      ["upstream", "headers"],
      "{token} is the token that a person links, so it needs a source.api that takes {token} too",
    );
  if (!api) return;
  const inApi = under(report, "api");
  if (needsOf(api) === "nothing") {
    if (api.login) inApi("login", "must say who is signing in, with {user} and {password}, or with {token}");
    else inApi("headers", "must say who is asking, with {token}, or with {subject} beside a secret of yours");
  }
  if (api.login && Object.keys(api.login).length === 0)
    inApi("login", "has no request; add one, or remove it");
  const credentials = [...TOKEN_PLACEHOLDERS, "subject"];
  const values = pickedBy(api.login);
  checkHeaders(inApi, api.headers, [...credentials, ...values]);
  checkSteps(under(inApi, "login"), api.login ?? {}, { input: {}, given: credentials, mayWrite: true });
  checkRequest(under(inApi, "whoami"), api.whoami, {
    input: {},
    given: ["subject", ...values],
    mayWrite: false,
  });
}

export function checkRequestTool(report: Report, { api }: Declarations, tool: DeclaredTool): void {
  const { input, readBack } = tool;
  if (!api)
    report(
      methodsOf(tool).slice(0, 1),
      "a request needs source.api, which says where the app is and how to sign in to it",
    );
  if (isRead(tool) && readBack) report("readBack", "only a write is read back");
  if (!isRead(tool) && tool.found)
    report("found", 'only a read can confirm an event. A post that changes nothing says "reads": true');
  const values = pickedBy(api?.login);
  for (const name of values.filter((value) => Object.hasOwn(input, value)))
    report(["input", name], `{${name}} is a value of api.login; choose another name`);
  const given = ["subject", ...values];
  checkRequest(report, tool, { input, given, mayWrite: true });
  if (readBack) checkRequest(under(report, "readBack"), readBack, { input, given, mayWrite: false });
}

/** The placeholders that steps fill. */
function pickedBy(steps: Record<string, RequestConfig> = {}): string[] {
  return Object.keys(steps).filter((name) => steps[name]?.pick);
}

function checkSteps(report: Report, steps: Record<string, RequestConfig>, place: Place): void {
  const given = [...place.given];
  for (const [name, step] of Object.entries(steps)) {
    if (given.includes(name) || Object.hasOwn(place.input, name))
      report(name, `{${name}} is a placeholder already; choose another name`);
    const later = pickedBy(steps).filter((other) => other !== name && !given.includes(other));
    checkRequest(under(report, name), step, { ...place, given, later });
    if (step.pick) given.push(name);
  }
}

function checkRequest(report: Report, request: RequestConfig, place: Place): void {
  const [method, second] = methodsOf(request);
  if (!method)
    return void report("get", `is missing. A request has a path under one of ${METHODS.join(", ")}`);
  const { reads, headers, body, form, before = {} } = request;
  const bodyKey = form ? "form" : "body";
  if (second) report(second, `a request has one method, and this one has "${method}" too`);
  if (reads !== undefined && method !== "post") report("reads", "only a post takes it");
  if (!isRead(request) && !place.mayWrite)
    report(method, 'this request must change nothing. Make it a get, or a post with "reads": true');
  if (request.otherwise && !request.pick) report("otherwise", 'needs a "pick", which may find nothing');
  if (body !== undefined && form) report("form", 'a request has a "body" or a "form", not both');
  if (method === "get" && (body !== undefined || form)) report(bodyKey, "a get has none");
  checkSteps(under(report, "before"), before, { ...place, mayWrite: false });

  const { input } = place;
  const path = pathOf(request);
  const known = [...Object.keys(input), ...place.given, ...Object.keys(before)];
  for (const [key, template] of Object.entries({ [method]: path, headers, body, form })) {
    for (const name of new Set(placeholdersIn(template))) {
      const { isList, separator } = detailOf(input[name] ?? "string");
      if (!known.includes(name) && place.later?.includes(name))
        report(
          key,
          `{${name}} is picked by a later step. Steps are made in the order in which they are written, so move it up`,
        );
      else if (!known.includes(name))
        report(key, `{${name}} is not an argument; this request has ${braced(known)}`);
      else if (isList && !separator && !takesList(key, template, name))
        report(
          key,
          `{${name}} is a list, so it must be a whole value of the query, body or form, or have a "separator"`,
        );
    }
  }

  const [argument, choices = {}] =
    typeof path === "string" ? [undefined, { path }] : (Object.entries(path)[0] ?? []);
  const paths = Object.values(choices).map((one) => one.split("?"));
  if (argument !== undefined && !(argument in input))
    report([method, argument], "is not an argument, so it cannot choose the path");
  for (const name of placeholdersIn(paths[0]?.[0])) {
    if (detailOf(input[name] ?? "string").optional)
      report(method, `the path cannot do without {${name}}, which is optional`);
  }

  function checkGraphql(at: string[], document: unknown): void {
    if (typeof document !== "string" || !GRAPHQL.test(document)) return;
    if (reads && /^\s*mutation\b/.test(document))
      report("reads", "a mutation changes something; remove this");
    for (const name of new Set(placeholdersIn(document))) {
      const { type, enum: values } = detailOf(input[name] ?? "string");
      if (new RegExp(`[\\w)]\\s*\\{${name}\\}`).test(document))
        report(
          at,
          `{${name}} would be filled in as a placeholder. For the field, write { ${name} } with spaces`,
        );
      // Inside a GraphQL document, free text would be read as more of the document.
      else if (type === "string" && !values && name !== "subject")
        report(
          at,
          `{${name}} could change the query. Pass it beside the query, as "variables": { "${name}": "{${name}}" }`,
        );
    }
  }
  checkGraphql([bodyKey, "query"], childOf(form ?? body, "query"));
  for (const [, ...query] of paths) checkGraphql([method], new URLSearchParams(query.join("?")).get("query"));
}

/** Whether each use of a placeholder is a whole value, where a list can stand. */
function takesList(key: string, template: unknown, name: string): boolean {
  const whole = key === "body" || key === "form" ? `"\\{${name}\\}"` : `=\\{${name}\\}(?=[&"])`;
  const otherUses = JSON.stringify(template).replace(new RegExp(whole, "g"), "");
  return key !== "headers" && !otherUses.includes(`{${name}}`);
}

function checkHeaders(report: Report, headers: Record<string, string>, known: string[]): void {
  for (const [name, value] of Object.entries(headers)) {
    if (placeholdersIn(value).some((placeholder) => !known.includes(placeholder)))
      report(["headers", name], `can hold only the placeholders ${braced(known)}`);
  }
}

function braced(names: string[]): string {
  return names.map((name) => `{${name}}`).join(", ");
}
