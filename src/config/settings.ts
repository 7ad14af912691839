import { z } from "zod";
import { parseOrExplain } from "../runtime/explain.ts";
import { webUrl } from "../runtime/web-url.ts";
import { authSchema } from "./auth.ts";

const count = z.int().positive();

const publicUrl = webUrl
  .refine((url) => !/[?#@]/.test(url), "must have no query, fragment or user name")
  .overwrite((url) => (URL.canParse(url) ? new URL(url).href.replace(/\/+$/, "") : url));

const origin = webUrl
  .refine(
    (url) => !URL.canParse(url) || new URL(url).href === `${new URL(url).origin}/`,
    "must be an origin alone, such as http://127.0.0.1:9000",
  )
  .overwrite((url) => (URL.canParse(url) ? new URL(url).origin : url));

const proxyUrl = webUrl.refine(
  (url) => /^https?:\/\/([^/?#@]*@)?[^/?#@]+\/?$/i.test(url),
  "must be like http://proxy.example:3128 or http://user:password@proxy.example:3128, with the password percent-encoded",
);

/** Everything in a config file but `source`. The library takes the same keys. */
export const settingsSchema = z.strictObject({
  name: z.string().min(1).default("Wakeline").describe("The product's name, as agents and people see it"),
  publicUrl: publicUrl.optional().describe("Where clients reach this server. Default: the listen address"),
  mcpPath: z
    .string()
    .regex(/^(\/[\w~-][\w.~-]*)+$/, "must be a path such as /mcp")
    .default("/mcp")
    .describe("The endpoint's path under publicUrl"),
  listen: z
    .strictObject({
      host: z.string().min(1).default("127.0.0.1"),
      port: z.int().min(0).max(65_535).default(8787),
    })
    .prefault({}),
  dataDir: z.string().min(1).default("data").describe("The folder for Wakeline's own SQLite file"),
  sweepSeconds: count
    .max(86_400)
    .default(30)
    .describe("How often the host is looked at, besides at its commits"),
  retentionDays: z.number().positive().max(3650).default(7).describe("How long events can be replayed"),
  webhooks: z
    .strictObject({
      retrySeconds: z
        .array(z.number().nonnegative().max(604_800))
        .default([60, 300, 1800, 7200, 21_600])
        .describe("The wait before each retry. After the last, the delivery is given up"),
      timeoutSeconds: z.number().positive().max(300).default(10),
      trustedOrigins: z
        .array(origin)
        .default([])
        .describe("Exact origins that need neither HTTPS nor a public address"),
      proxy: proxyUrl
        .optional()
        .describe("An HTTP proxy for webhooks and OAuth clients' documents. Trusted origins bypass it"),
    })
    .prefault({}),
  limits: z
    .strictObject({
      subscriptions: count.default(10_000),
      subscriptionsPerSubject: count.default(100),
      heldPerSubject: z
        .record(z.string(), count)
        .default({})
        .describe("Scope name → the most ids that a subject may hold and still start a subscription"),
      agentTurns: count
        .default(4)
        .describe("How many turns agents may answer each other before a write waits for approval"),
      streamsPerConnection: count.default(32),
      requestsPerSecond: count.default(500).describe("Per connection, with a burst of four times as many"),
    })
    .prefault({}),
  auth: authSchema.prefault({}),
});

export type SettingsInput = z.input<typeof settingsSchema>;

/** Checked settings with every default filled in. `publicUrl` has no trailing slash. */
export type Settings = z.output<typeof settingsSchema> & { publicUrl: string };

/** Checks the settings that the library is given, in the same words as a config file's. */
export function parseSettings(input: unknown): z.output<typeof settingsSchema> {
  return parseOrExplain(settingsSchema, input);
}

export function listenUrl({ host, port }: Settings["listen"]): string {
  const reachable = host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host;
  return `http://${reachable.includes(":") ? `[${reachable}]` : reachable}:${port}`;
}

export function withPublicUrl(settings: z.output<typeof settingsSchema>): Settings {
  return { ...settings, publicUrl: settings.publicUrl ?? listenUrl(settings.listen) };
}
