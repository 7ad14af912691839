// What a config declares, wherever its rows come from. A source adds its own keys for finding them.
import { z } from "zod";
import {
  apiSchema,
  pickExpression,
  pickingRequestSchema,
  requestSchema,
  spellingSchema,
  upstreamSchema,
} from "../api/config.ts";
import { eventHookSchema, hooksSchema } from "../hooks/config.ts";

export const name = z.string().min(1);
const scalar = z.union([z.string(), z.number(), z.boolean()]);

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
      .union([z.boolean(), z.literal("always")])
      .optional()
      .describe(
        'Whoever may read the item may know this, though the app\'s answer does not show it. "always" if it never changes',
      ),
    escaped: z
      .literal("html")
      .optional()
      .describe("The app stores it HTML-escaped, and it leaves as plain text"),
  }),
]);
const inputType = z.enum([...fieldType.options, "string[]", "integer[]"]);
const itemField = z.union([fieldType, z.strictObject({ ...fieldDetail, optional: z.boolean().optional() })]);
const inputField = z.union([
  inputType,
  z.strictObject({
    ...fieldDetail,
    type: z.enum([...inputType.options, "object[]"]),
    fields: z.record(name, itemField).optional().describe('For "object[]": the fields of each item'),
    optional: z.boolean().optional(),
    ...spellingSchema.shape,
  }),
]);

const guarded = {
  description: name,
  scope: z
    .union([z.literal("everyone"), z.record(name, name)])
    .optional()
    .describe('Scope name → the column whose value the caller must hold, or "everyone"'),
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

/** A source's `detect`: its own keys for where the `rows` are, what its `cursor` is, and the keys that all have. */
export function detectSchema<Rows extends z.ZodRawShape>(rows: Rows, cursor: string) {
  const common = {
    ...rows,
    key: z.union([name, z.array(name).min(1)]).describe("The column, or columns, that identify a row"),
    since: name
      .optional()
      .describe(
        "A column that never changes and tells two holders of one key apart, such as a creation time",
      ),
    cursor: name.optional().describe(cursor),
  };
  const lateSeconds = z
    .number()
    .min(0)
    .optional()
    .describe("A row that appears this long after one with a later cursor counts as old (default 300)");
  return z.discriminatedUnion("mode", [
    z.strictObject({ mode: z.literal("append"), ...common, lateSeconds }),
    z.strictObject({ mode: z.literal("diff"), ...common, changes: z.record(name, changeRule) }),
  ]);
}

export const eventSchema = z.strictObject({
  ...guarded,
  tool: name.describe("The tool that reads this event's detail"),
  payload: z.record(name, payloadField).describe("The only fields that leave"),
  filters: z.array(name).optional().describe("Payload fields that a subscriber may narrow by"),
  link: name.optional().describe("A URL with {column} placeholders"),
  addressee: z.strictObject({ field: name, scope: name }).optional(),
  to: name.optional().describe("The column that holds the only subject who gets the event"),
  hook: eventHookSchema.optional(),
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

export const toolSchema = z.strictObject({
  ...guarded,
  title: name.max(80).optional().describe("A few words for people. The description is for the model"),
  input: z.record(name, inputField).default({}),
  ...requestSchema.shape,
  found: pickExpression
    .optional()
    .describe("JSONata that is true of an answer that shows an event's item, with the row's $columns"),
  readBack: pickingRequestSchema
    .optional()
    .describe("Read after a write. If it picks nothing, the app has ignored the change"),
  destructive: z
    .boolean()
    .optional()
    .describe("false for a writing request that only adds, as a comment does"),
  link: name
    .optional()
    .describe("For a writing request: where a person sees its item, with {argument} placeholders"),
  causes: z
    .array(name)
    .optional()
    .describe("For a writing request: the event types that it causes. Default: any"),
  lists: z
    .boolean()
    .optional()
    .describe("For a request that lists or searches, so that its arguments name no item"),
});

export const appKeys = {
  hooks: hooksSchema,
  api: apiSchema.optional().describe("The app's own API, to sign in with, to ask and to act"),
  upstream: upstreamSchema
    .optional()
    .describe("The product's own MCP server, whose tools appear beside these"),
};

export type DeclaredEvent = z.output<typeof eventSchema>;
export type DeclaredTool = z.output<typeof toolSchema>;
export type FieldConfig = z.output<typeof inputField>;
export type FieldType = z.output<typeof fieldType>;

export interface Declarations<Event = DeclaredEvent, Tool = DeclaredTool>
  extends z.output<z.ZodObject<typeof appKeys>> {
  timeZone?: string;
  scopes?: Record<string, string>;
  events: Record<string, Event>;
  tools: Record<string, Tool>;
}
