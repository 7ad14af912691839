import { z } from "zod";
import { NOT_A_WEB_URL, webUrl } from "../runtime/web-url.ts";

const name = z.string().min(1);

const subjectMapping = {
  claim: name.default("sub").describe("The claim that says who this is"),
  subjectQuery: name.optional().meta({
    description:
      "SQL, or the path of a .sql file, that turns :claim into one row with a column named subject",
    contentMediaType: "application/sql",
  }),
};

const openid = z
  .strictObject({
    issuer: z.string().describe("The provider's issuer URL"),
    clientId: z.string().describe("While this is empty, the provider is not offered"),
    clientSecret: z.string().default("").describe("Empty for a public client"),
    label: name.optional().describe("The provider's name on the sign-in button. Default: its host name"),
    scopes: z.array(name).default(["openid", "profile", "email"]),
    isApp: z
      .boolean()
      .default(false)
      .describe(
        "Whether the provider is the app itself, so that signing in also links the account for source.api",
      ),
    ...subjectMapping,
  })
  .refine(({ issuer, clientId }) => clientId === "" || webUrl.safeParse(issuer).success, {
    path: ["issuer"],
    error: NOT_A_WEB_URL,
  });

const outside = z.strictObject({
  issuer: webUrl.describe("Exactly as it stands in the tokens' iss claim"),
  audience: name.optional().describe("What the tokens' aud claim must hold. Default: the endpoint's URL"),
  jwksUri: webUrl.optional().describe("Where its keys are. Default: what the issuer's metadata says"),
  scopes: z
    .record(z.string(), z.union([z.literal("all"), z.array(name).min(1)]))
    .refine((scopes) => Object.keys(scopes).length > 0, 'name at least one scope, such as { "mcp": "all" }')
    // RFC 6749, section 3.3. It also keeps them safe inside WWW-Authenticate.
    .refine(
      (scopes) => Object.keys(scopes).every((scope) => /^[!#-[\]-~]+$/.test(scope)),
      "a scope is printable ASCII with no space, quote or backslash",
    )
    .describe('OAuth scope → the tools that it opens, or "all"'),
  ...subjectMapping,
});

export const authSchema = z.strictObject({
  oauth: z.boolean().default(true).describe("Whether Wakeline is its own authorization server"),
  clientDocuments: z
    .boolean()
    .default(true)
    .describe("Whether clients are invited to name themselves by a URL. If not, they register instead"),
  openid: openid.optional().describe("An OpenID Connect provider that people can sign in through"),
  outside: outside
    .optional()
    .describe("An authorization server whose tokens are accepted instead of our own"),
});

export type OpenIdSettings = z.output<typeof openid>;
export type OutsideSettings = z.output<typeof outside>;
export type SubjectMapping = Pick<OutsideSettings, "claim" | "subjectQuery">;
