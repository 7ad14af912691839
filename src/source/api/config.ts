// A request is run in the shape in which the config writes it, so these schemas are also its types.
import { z } from "zod";
import { webUrl } from "../../runtime/web-url.ts";
import { syntaxOf } from "./expression.ts";

export const METHODS = ["get", "post", "put", "patch", "delete"] as const;

const serverUrl = webUrl.refine(
  (url) => !/[?#]|^[^/]*\/\/[^/]*@/.test(url),
  "must have no query, fragment or user name. Put credentials in headers",
);

const headers = z.record(
  z.string().regex(/^[\w-]+$/),
  z.string().regex(/^[ -~]*$/, "must be plain ASCII on one line"),
);

export const requestPath = z.string().regex(/^\/[^#\s]*$/, "must be a path under api.url that starts with /");

const pathChoice = z
  .record(z.string(), z.record(z.string(), requestPath))
  .refine(
    (choice) => Object.keys(choice).length === 1,
    "must name one argument, whose value chooses the path",
  );

export const pickExpression = z.string().superRefine((expression, context) => {
  try {
    syntaxOf(expression);
  } catch (error) {
    context.addIssue(`is not a JSONata expression: ${(error as Error).message}`);
  }
});

const path = z
  .union([requestPath, pathChoice])
  .describe("A path under api.url, with {argument} placeholders, or { argument: { value: path } }")
  .optional();
const formValue = z.union([z.string(), z.number(), z.boolean()]);

const oneRequest = z.strictObject({
  get: path,
  post: path,
  put: path,
  patch: path,
  delete: path,
  reads: z.boolean().optional().describe("true for a post that changes nothing, as in GraphQL and JSON-RPC"),
  headers: headers.optional().describe("Added to api.headers"),
  body: z.unknown().optional().describe("JSON, in which a string can be or hold {argument} placeholders"),
  form: z
    .record(z.string(), z.union([formValue, z.array(formValue)]))
    .optional()
    .describe("In place of body: a form-encoded body"),
  pick: pickExpression.optional().describe("JSONata for the part of the answer to return, with $argument"),
  otherwise: z.string().min(1).optional().describe("What the agent is told when pick finds nothing"),
});

const placeholder = z.string().regex(/^[A-Za-z_]\w*$/);
const picking = { pick: pickExpression.describe("JSONata for what is taken from the answer") };

/** Every request is one of these: a tool's, `whoami`, a `readBack`, a step of `before` or `api.login`, and a list's. */
export const requestSchema = oneRequest.extend({
  before: z
    .record(placeholder, oneRequest.extend(picking))
    .optional()
    .describe("Name → a read that is made first. What it picks is a placeholder of that name"),
});

export const pickingRequestSchema = requestSchema.extend(picking);

/** How an argument is written into a request, where that is not as one plain value. */
export const spellingSchema = z.object({
  send: pickExpression.optional().describe("JSONata that turns the argument into what the app takes"),
  segments: z
    .union([z.int().min(1).max(10), z.enum(["any", "escaped"])])
    .optional()
    .describe(
      'How many path segments it spans, as owner/name spans 2. "escaped" is one, with %2F for each /',
    ),
  separator: z
    .string()
    .min(1)
    .optional()
    .describe("For a list that is sent as one text: what stands between its items"),
});

export const apiSchema = z.strictObject({
  url: serverUrl.overwrite((url) => url.replace(/\/+$/, "")).describe("Where the app's API is"),
  headers: headers.default({}).describe('Sent with each request. "Basic {token}" takes user:password'),
  login: z
    .record(placeholder, requestSchema)
    .optional()
    .describe(
      "Name → a request, made in order to turn a linked {token}, or {user} and {password}, into a session",
    ),
  whoami: requestSchema
    .omit({ pick: true, otherwise: true })
    .extend({
      subject: pickExpression,
      name: pickExpression.optional(),
      since: pickExpression
        .optional()
        .describe(
          "In place of source.member: what tells two holders of one id apart, such as a creation time",
        ),
      alsoGet: z.array(requestPath).optional().describe("Requests that a new token must also be allowed"),
    })
    .describe("The request that says whose a token is, and where its answer has the id and the name"),
  error: pickExpression
    .optional()
    .describe("JSONata for the reason, where the app refuses with a 2xx status"),
  tokenPage: z.union([requestPath, webUrl]).optional().describe("Where a person finds their token"),
  tokenHelp: z
    .string()
    .optional()
    .describe("Tells a person which scopes to tick, or how the token is written"),
  concurrency: z.int().min(1).max(64).default(4).describe("The most requests that the app gets at once"),
});

export const upstreamSchema = z.strictObject({
  url: serverUrl.describe("The product's own MCP endpoint"),
  headers: headers.default({}).describe("Sent with each request. They can hold {token} and {subject}"),
});

export type RequestConfig = z.output<typeof requestSchema>;
export type Spelling = z.output<typeof spellingSchema>;
export type ApiConfig = z.output<typeof apiSchema>;
/** A server of the app's that is called as one person. */
export type AppServer = z.output<typeof upstreamSchema>;
export type Method = (typeof METHODS)[number];

/** The methods under which it has a path. A checked request has one, and a tool that is a query has none. */
export function methodsOf(request: RequestConfig | undefined): Method[] {
  return METHODS.filter((method) => request?.[method] !== undefined);
}

export function isRequest(tool: RequestConfig | undefined): boolean {
  return methodsOf(tool).length > 0;
}

/** A path with its query and placeholders, or an argument's choice of such paths. */
export function pathOf(request: RequestConfig): NonNullable<RequestConfig[Method]> {
  return request[methodsOf(request)[0] ?? "get"] ?? "/";
}

/** Whether a request changes nothing, so that it may be repeated. */
export function isRead({ reads, get }: RequestConfig): boolean {
  return reads ?? get !== undefined;
}
