import { z } from "zod";
import { apiSchema, pickExpression, requestPath } from "../api/config.ts";
import { appKeys, detectSchema, eventSchema, name, toolSchema } from "../declared/config.ts";

const list = {
  get: z
    .union([requestPath, z.array(requestPath).min(1)])
    .describe("A list under api.url, with {page} and {cursor}. Or several lists, which share their keys"),
  rows: pickExpression.default("$").describe("JSONata that maps a page to its rows"),
  next: pickExpression
    .default("link")
    .describe(
      '"link" for the Link header, "page" to count from 1, or JSONata for the next {page} or address',
    ),
  total: pickExpression
    .optional()
    .describe("JSONata for the length of the whole list. With it, a quiet sweep reads only the first page"),
  maxPages: z.int().min(1).default(200).describe("A sweep that needs more pages of one list fails"),
};

const detect = detectSchema(list, "A column that grows with each new or changed row");

const event = eventSchema.extend({
  detect: detect.optional().describe("The list in which changes are found"),
});

/** An app whose database cannot be read. */
export const apiSourceSchema = z.strictObject({
  type: z.literal("api"),
  ...appKeys,
  api: apiSchema
    .extend({
      readerToken: name.optional().describe("The token that lists are read with. It decides nobody's access"),
    })
    .describe("The app's own API, to find rows in, to sign in with, to ask and to act"),
  tools: z.record(name, toolSchema).default({}),
  events: z.record(name, event).default({}),
});

export type ApiSourceConfig = z.output<typeof apiSourceSchema>;
export type ListConfig = z.output<typeof detect>;
