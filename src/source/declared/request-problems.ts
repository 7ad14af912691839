// The mistakes in a config's requests. One function judges them all, given the placeholders that each may use.
import { type ConfigProblem, problemAt, under } from "../../runtime/explain.ts";
import { childOf, type KeyPath } from "../../runtime/outline.ts";
import { type RequestConfig, requestSchema } from "../api/config.ts";
import { METHODS } from "../api/contract.ts";
import { needsOf, TOKEN_PLACEHOLDERS } from "../api/credentials.ts";
import { placeholdersIn } from "../api/template.ts";
import type { Declarations, DeclaredTool } from "./config.ts";
import { detailOf } from "./fields.ts";
import { isRequest, methodsOf, requestOf } from "./requests.ts";

type Problems = Iterable<ConfigProblem>;

const GRAPHQL = /^\s*(#.*\s*)*((query|mutation|fragment)\b[^{]*\{(?!\w+\}[^}]*$)|\{\s*\w+\s*[({])/;

/** What a request may use, and whether it may write. */
interface Place {
  input: DeclaredTool["input"];
  /** The placeholders that are no arguments. */
  given: string[];
  /** Those that the steps after it will pick. */
  later?: string[];
  mayWrite: boolean;
}

/** The mistakes in `api` and `upstream`. */
export function* serverProblems({ api, upstream }: Declarations): Problems {
  if (upstream) {
    yield* under(["upstream"], headerProblems(upstream.headers, ["token", "subject"]));
    if (needsOf(upstream) === "token" && !(api && needsOf(api) === "token"))
      yield problemAt(
        ["upstream", "headers"],
        "{token} is the token that a person links, so it needs a source.api that takes {token} too",
      );
  }
  if (!api) return;
  if (needsOf(api) === "nothing")
    yield api.login
      ? problemAt(["api", "login"], "must say who is signing in, with {user} and {password}, or with {token}")
      : problemAt(
          ["api", "headers"],
          "must say who is asking, with {token}, or with {subject} beside a secret of yours",
        );
  const credentials = [...TOKEN_PLACEHOLDERS, "subject"];
  const values = sessionValues(api);
  if (api.login && Object.keys(api.login).length === 0)
    yield problemAt(["api", "login"], "has no request; add one, or remove it");
  yield* under(["api"], headerProblems(api.headers, [...credentials, ...values]));
  yield* under(["api", "login"], stepProblems(api.login, { input: {}, given: credentials, mayWrite: true }));
  yield* under(
    ["api", "whoami"],
    requestProblems(api.whoami, { input: {}, given: ["subject", ...values], mayWrite: false }),
  );
}

/** The mistakes in how a tool says what it does. */
export function* toolRequestProblems({ api }: Declarations, tool: DeclaredTool): Problems {
  const { input } = tool;
  for (const [name, field] of Object.entries(input)) {
    const { isList, separator, send, fields } = detailOf(field);
    if ((isList || send) && !isRequest(tool))
      yield problemAt(
        ["input", name],
        `only a request to the app's API takes ${isList ? "a list" : '"send"'}`,
      );
    if ((childOf(field, "type") === "object[]") !== (fields !== undefined))
      yield problemAt(["input", name, "fields"], 'goes with the type "object[]", which needs it');
    if (separator && !isList)
      yield problemAt(["input", name, "separator"], 'only a list, such as "string[]", has one');
  }
  if (!isRequest(tool)) {
    for (const key of [...Object.keys(requestSchema.shape), "found", "readBack", "destructive", "lists"])
      if (childOf(tool, key) !== undefined)
        yield problemAt([key], "only a request to the app's API takes it");
    return;
  }

  const { method, reads } = requestOf(tool);
  if (!api)
    yield problemAt(
      [method],
      "a request needs source.api, which says where the app is and how to sign in to it",
    );
  if (reads && tool.readBack) yield problemAt(["readBack"], "only a write is read back");
  if (!reads && tool.found)
    yield problemAt(
      ["found"],
      'only a read can confirm an event. A post that changes nothing says "reads": true',
    );
  const values = sessionValues(api);
  for (const name of values.filter((value) => Object.hasOwn(input, value)))
    yield problemAt(["input", name], `{${name}} is a value of api.login; choose another name`);
  const given = ["subject", ...values];
  yield* requestProblems(tool, { input, given, mayWrite: true });
  if (tool.readBack)
    yield* under(["readBack"], requestProblems(tool.readBack, { input, given, mayWrite: false }));
}

/** The placeholders that a session fills. */
function sessionValues(api: Declarations["api"]): string[] {
  return Object.entries(api?.login ?? {}).flatMap(([name, { pick }]) => (pick ? name : []));
}

function* stepProblems(steps: Record<string, RequestConfig> | undefined, place: Place): Problems {
  const given = [...place.given];
  for (const [name, step] of Object.entries(steps ?? {})) {
    if (given.includes(name) || Object.hasOwn(place.input, name))
      yield problemAt([name], `{${name}} is a placeholder already; choose another name`);
    const later = Object.keys(steps ?? {}).filter(
      (other) => other !== name && steps?.[other]?.pick && !given.includes(other),
    );
    yield* under([name], requestProblems(step, { ...place, given, later }));
    if (step.pick) given.push(name);
  }
}

function* requestProblems(request: RequestConfig, place: Place): Problems {
  const [method, second] = methodsOf(request);
  if (!method)
    return yield problemAt(["get"], `is missing. A request has a path under one of ${METHODS.join(", ")}`);
  if (second) yield problemAt([second], `a request has one method, and this one has "${method}" too`);
  const { reads, path, headers, body, form } = requestOf(request);
  if (request.reads !== undefined && method !== "post") yield problemAt(["reads"], "only a post takes it");
  if (!reads && !place.mayWrite)
    yield problemAt(
      [method],
      'this request must change nothing. Make it a get, or a post with "reads": true',
    );
  if (request.otherwise && !request.pick)
    yield problemAt(["otherwise"], 'needs a "pick", which may find nothing');
  if (body !== undefined && form) yield problemAt(["form"], 'a request has a "body" or a "form", not both');
  if (method === "get" && (body !== undefined || form))
    yield problemAt([form ? "form" : "body"], "a get has none");
  yield* under(["before"], stepProblems(request.before, { ...place, mayWrite: false }));

  const { input } = place;
  const known = [...Object.keys(input), ...place.given, ...Object.keys(request.before ?? {})];
  for (const [key, template] of Object.entries({ [method]: path, headers, body, form })) {
    for (const name of new Set(placeholdersIn(template))) {
      const { isList, separator } = detailOf(input[name] ?? "string");
      if (!known.includes(name) && place.later?.includes(name))
        yield problemAt(
          [key],
          `{${name}} is picked by a later step. Steps are made in the order in which they are written, so move it up`,
        );
      else if (!known.includes(name))
        yield problemAt([key], `{${name}} is not an argument; this request has ${braced(known)}`);
      else if (isList && !separator && !takesList(key, template, name))
        yield problemAt(
          [key],
          `{${name}} is a list, so it must be a whole value of the query, body or form, or have a "separator"`,
        );
    }
  }
  yield* graphqlProblems(
    [form ? "form" : "body", "query"],
    childOf(form ?? body, "query"),
    request.reads,
    input,
  );

  const [argument, paths = {}] =
    typeof path === "string" ? [undefined, { path }] : (Object.entries(path)[0] ?? []);
  if (argument !== undefined && !(argument in input))
    yield problemAt([method, argument], "is not an argument, so it cannot choose the path");
  for (const one of Object.values(paths)) {
    const document = new URLSearchParams(one.split("?").slice(1).join("?")).get("query");
    yield* graphqlProblems([method], document, request.reads, input);
  }
  for (const name of placeholdersIn(Object.values(paths)[0]?.split("?")[0])) {
    if (detailOf(input[name] ?? "string").optional)
      yield problemAt([method], `the path cannot do without {${name}}, which is optional`);
  }
}

/** Whether each use of a placeholder is a whole value, where a list can stand. */
function takesList(key: string, template: unknown, name: string): boolean {
  const whole = key === "body" || key === "form" ? `"\\{${name}\\}"` : `=\\{${name}\\}(?=[&"])`;
  return (
    key !== "headers" && !JSON.stringify(template).replace(new RegExp(whole, "g"), "").includes(`{${name}}`)
  );
}

// Inside a GraphQL document, text would be read as more of the document.
function* graphqlProblems(
  at: KeyPath,
  document: unknown,
  reads: boolean | undefined,
  input: Place["input"],
): Problems {
  if (typeof document !== "string" || !GRAPHQL.test(document)) return;
  if (reads && /^\s*mutation\b/.test(document))
    yield problemAt(["reads"], "a mutation changes something; remove this");
  for (const name of new Set(placeholdersIn(document))) {
    const { type, enum: values } = detailOf(input[name] ?? "string");
    const isSelection = new RegExp(`[\\w)]\\s*\\{${name}\\}`).test(document);
    if (isSelection)
      yield problemAt(
        at,
        `{${name}} would be filled in as a placeholder. For the field, write { ${name} } with spaces`,
      );
    else if (type === "string" && !values && name !== "subject")
      yield problemAt(
        at,
        `{${name}} could change the query. Pass it beside the query, as "variables": { "${name}": "{${name}}" }`,
      );
  }
}

function* headerProblems(headers: Record<string, string>, known: string[]): Problems {
  for (const [name, value] of Object.entries(headers)) {
    if (placeholdersIn(value).some((placeholder) => !known.includes(placeholder)))
      yield problemAt(["headers", name], `can hold only the placeholders ${braced(known)}`);
  }
}

function braced(names: string[]): string {
  return names.map((name) => `{${name}}`).join(", ");
}
