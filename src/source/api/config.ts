import { z } from "zod";
import { webUrl } from "../../runtime/web-url.ts";
import { pickProblem } from "./pick.ts";
import { placeholdersIn } from "./template.ts";

const serverUrl = webUrl.refine(
  (url) => !/[?#]|^[^/]*\/\/[^/]*@/.test(url),
  "must have no query, fragment or user name. Put credentials in headers",
);

const headers = z
  .record(
    z.string().regex(/^[\w-]+$/),
    z
      .string()
      .regex(/^[ -~]*$/, "must be plain ASCII on one line")
      .refine(
        (value) => placeholdersIn(value).every((name) => name === "token" || name === "subject"),
        "can hold only the placeholders {token} and {subject}",
      ),
  )
  .describe('Sent with each request. "Basic {token}" takes user:password');

export const requestPath = z.string().regex(/^\/[^#\s]*$/, "must be a path under api.url that starts with /");

export const pathChoice = z
  .record(z.string(), z.record(z.string(), requestPath))
  .refine(
    (choice) => Object.keys(choice).length === 1,
    "must name one argument, whose value chooses the path",
  );

export const pickExpression = z.string().superRefine((expression, context) => {
  const message = pickProblem(expression);
  if (message) context.addIssue({ code: "custom", message });
});

export const apiSchema = z.strictObject({
  url: serverUrl.overwrite((url) => url.replace(/\/+$/, "")).describe("Where the app's API is"),
  headers: headers.refine(
    (given) => placeholdersIn(given).length > 0,
    "must say who is asking, with {token}, or with {subject} beside a secret of yours",
  ),
  whoami: z
    .strictObject({
      get: requestPath,
      subject: pickExpression,
      name: pickExpression.optional(),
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
  headers: headers.default({}),
});
