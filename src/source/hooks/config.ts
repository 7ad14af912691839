import { z } from "zod";
import { pickExpression } from "../api/config.ts";

const header = z.string().regex(/^[\w-]+$/, "must be the name of a header");

const hmac = z.strictObject({
  header: header.describe("The header that holds the signature"),
  prefix: z.string().default("").describe('What stands before the signature there, such as "sha256="'),
  algorithm: z.enum(["sha1", "sha256", "sha512"]).default("sha256"),
  encoding: z.enum(["hex", "base64"]).default("hex"),
  signed: z
    .string()
    .includes("{body}", "must hold {body}")
    .default("{body}")
    .describe("What is signed: {body}, with any {timestamp} and {header-name}"),
  timestamp: header
    .optional()
    .describe("The header with the Unix time of sending. Default: t= in the signature's header"),
});

const schemeName = z.enum([
  "authorization",
  "ghost",
  "gitea",
  "github",
  "gitlab",
  "linear",
  "standard-webhooks",
  "stripe",
  "woocommerce",
]);

const hookSchema = z.strictObject({
  verify: z.union([schemeName, hmac]).describe("How the app signs: a known scheme, or an HMAC"),
  secret: z.string().regex(/\S/, "must not be empty").describe("The secret that the app was given"),
});

export const hooksSchema = z
  .record(z.string().regex(/^[\w-]+$/, "can hold only letters, digits, dashes and underscores"), hookSchema)
  .default({})
  .describe("Name → the app's own webhooks, which it posts to /hooks/NAME");

export const eventHookSchema = z
  .strictObject({
    from: z.string().describe("A name in source.hooks"),
    when: pickExpression
      .optional()
      .describe("JSONata that is true of a body that is this event, with $headers"),
    row: pickExpression.describe("JSONata for the event's columns, or for a list of such rows"),
    id: pickExpression.optional().describe("JSONata for what a repeat has too. Default: the delivery's id"),
  })
  .describe("Makes the event from one of the app's own webhooks");

export type Hmac = z.output<typeof hmac>;
export type SchemeName = z.output<typeof schemeName>;
export type HookConfig = z.output<typeof hookSchema>;
export type EventHookConfig = z.output<typeof eventHookSchema>;
