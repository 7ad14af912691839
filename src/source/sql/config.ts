import { z } from "zod";
import { webUrl } from "../../runtime/web-url.ts";
import { apiSchema, pathChoice, pickExpression, requestPath, upstreamSchema } from "../api/config.ts";

const name = z.string().min(1);
const sql = z
  .string()
  .min(1)
  .meta({ description: "SQL, or the path of a .sql file", contentMediaType: "application/sql" });
const scalar = z.union([z.string(), z.number(), z.boolean()]);
const key = z.union([name, z.array(name).min(1)]).describe("The column, or columns, that identify a row");

const fieldType = z.enum(["string", "integer", "number", "boolean", "datetime"]);
const fieldDetail = {
  type: fieldType,
  description: z.string().optional(),
  enum: z.array(scalar).min(1).optional(),
};
const payloadField = z.union([
  fieldType,
  z.strictObject({
    ...fieldDetail,
    withItem: z
      .boolean()
      .optional()
      .describe("Whoever may read the item may know this, though the app's answer does not show it"),
  }),
]);
const inputField = z.union([
  fieldType,
  z.strictObject({
    ...fieldDetail,
    optional: z.boolean().optional(),
    segments: z
      .int()
      .min(1)
      .max(10)
      .optional()
      .describe("How many path segments it spans, as owner/name spans 2"),
  }),
]);

const guarded = {
  description: name,
  scope: z
    .union([z.literal("everyone"), z.record(name, name)])
    .optional()
    .describe('Scope name → the column whose value the caller must hold, or "everyone"'),
  offeredIf: sql.optional(),
};

const ruleValues = z.union([scalar.nullable(), z.array(scalar.nullable()).min(1)]).optional();

const changeRule = z.union([
  z.enum(["added", "removed"]),
  z.strictObject({
    field: name,
    from: ruleValues,
    to: ruleValues,
    orAdded: z.boolean().optional().describe("Also matches a row that is added in that state"),
  }),
]);

const cursor = name
  .optional()
  .describe("An indexed column that grows with each new row, where Wakeline looks first");

const lateSeconds = z
  .number()
  .min(0)
  .optional()
  .describe("A row that appears this long after one with a later cursor counts as old (default 300)");

const detect = z.discriminatedUnion("mode", [
  z.strictObject({ mode: z.literal("append"), query: sql, key, cursor, lateSeconds }),
  z.strictObject({ mode: z.literal("diff"), query: sql, key, changes: z.record(name, changeRule) }),
]);

const event = z.strictObject({
  ...guarded,
  tool: name.describe("The tool that reads this event's detail"),
  detect: detect.optional().describe("How changes are found. Without it, the event is pushed"),
  payload: z.record(name, payloadField).describe("The only fields that leave"),
  filters: z.array(name).optional().describe("Payload fields that a subscriber may narrow by"),
  link: name.optional().describe("A URL with {column} placeholders"),
  addressee: z.strictObject({ field: name, scope: name }).optional(),
  actor: name.optional().describe("The column that holds the subject who caused the event"),
  coalesce: z.strictObject({ by: z.array(name), seconds: z.number().positive().max(86_400) }).optional(),
  holdOver: z
    .int()
    .min(1)
    .optional()
    .describe("More events than this within a minute are held for the operator"),
  settleSeconds: z
    .number()
    .min(0)
    .max(3600)
    .optional()
    .describe("How long a row rests before it is read and checked"),
});

const path = z
  .union([requestPath, pathChoice])
  .describe("A path under api.url, with {argument} placeholders, or { argument: { value: path } }");
const request = path.optional();

const tool = z.strictObject({
  ...guarded,
  input: z.record(name, inputField).default({}),
  query: sql.optional(),
  get: request,
  post: request,
  put: request,
  patch: request,
  delete: request,
  body: z.unknown().optional().describe("JSON, in which a string can be or hold {argument} placeholders"),
  pick: pickExpression.optional().describe("JSONata for the part of the answer to return, with $argument"),
  found: pickExpression
    .optional()
    .describe("JSONata that is true of an answer that shows an event's item, with the row's $columns"),
  readBack: z
    .strictObject({ get: path, pick: pickExpression })
    .optional()
    .describe("Read after a write. If it picks nothing, the app has ignored the change"),
  destructive: z
    .boolean()
    .optional()
    .describe("false for a writing request that only adds, as a comment does"),
});

const identifier = z.string().regex(/^[A-Za-z_]\w*$/);

// The type is spelled out because a variable is text, and SQLite and MySQL take the text "true" for false.
const parameter = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("string"), value: z.string() }),
  z.strictObject({ type: z.literal("number"), value: z.number() }),
  z.strictObject({ type: z.literal("boolean"), value: z.boolean() }),
  z.strictObject({
    type: z.literal("probe"),
    url: webUrl
      .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), "must have no user name or password")
      .describe("The parameter is true while a GET of this URL answers 200"),
  }),
]);

const definitions = {
  parameters: z
    .record(identifier, parameter)
    .default({})
    .describe("Name → a value that any query can use as :name"),
  views: z
    .record(identifier, sql)
    .default({})
    .describe("Name → SQL that queries, and later views, can use as a table"),
  timeZone: name.optional().describe('The zone of times that are stored without one (default "UTC")'),
  member: sql.optional().describe("Returns a row while :subject is a member"),
  scopes: z
    .record(name, sql)
    .default({})
    .describe("Scope name → the ids that :subject holds, as a column named id"),
  api: apiSchema.optional().describe("The app's own API, to sign in with, to ask and to act"),
  upstream: upstreamSchema
    .optional()
    .describe("The product's own MCP server, whose tools appear beside these"),
  tools: z.record(name, tool).default({}),
  events: z.record(name, event).default({}),
};

export const sqliteSourceSchema = z.strictObject({ type: z.literal("sqlite"), path: name, ...definitions });
export const serverSourceSchema = z.strictObject({
  type: z.enum(["postgres", "mysql"]),
  url: name,
  watchCommits: z
    .boolean()
    .default(true)
    .describe("Ask the server several times a second whether it has committed"),
  ...definitions,
});

/** A `source` with every `.sql` file already read, and an absolute `path`. */
export type SqlSourceConfig = z.output<typeof sqliteSourceSchema> | z.output<typeof serverSourceSchema>;
export type SqlSourceInput = z.input<typeof sqliteSourceSchema> | z.input<typeof serverSourceSchema>;
export type EventConfig = z.output<typeof event>;
export type ToolConfig = z.output<typeof tool>;
export type DetectConfig = z.output<typeof detect>;
export type ParameterConfig = z.output<typeof parameter>;
export type FieldConfig = z.output<typeof inputField>;
export type FieldType = z.output<typeof fieldType>;
