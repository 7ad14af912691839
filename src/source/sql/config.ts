import { z } from "zod";
import { webUrl } from "../../runtime/web-url.ts";
import { appKeys, detectSchema, eventSchema, name, toolSchema } from "../declared/config.ts";

const sql = z
  .string()
  .min(1)
  .meta({ description: "SQL, or the path of a .sql file", contentMediaType: "application/sql" });

const detect = detectSchema(
  { query: sql },
  "An indexed column that grows with each new or changed row, where Wakeline looks first",
);

const offeredIf = sql.optional();

const event = eventSchema.extend({
  offeredIf,
  detect: detect.optional().describe("How changes are found. Without it, the event is pushed"),
});

const tool = toolSchema.extend({ offeredIf, query: sql.optional() });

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
  ...appKeys,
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
