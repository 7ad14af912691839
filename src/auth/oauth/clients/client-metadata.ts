import { z } from "zod";
import { firstIssue } from "../../../feed/refusal.ts";
import { OAuthError } from "../errors.ts";
import { CLIENT_AUTH_METHODS } from "../metadata.ts";
import { isLoopback, isSafeRedirect } from "./redirects.ts";

const MAX_NAME_LENGTH = 80;
const MAX_KEPT_BYTES = 4096;

export const keySetSchema = z.object({ keys: z.array(z.looseObject({})) });

type AuthMethod = (typeof CLIENT_AUTH_METHODS)[number];
export type KeySet = z.output<typeof keySetSchema>;

/** What we keep of a client's description of itself (RFC 7591). The rest is ignored. */
const clientSchema = z.object({
  // Control and direction characters could disguise a name on a page or in a terminal.
  client_name: z
    .string()
    .overwrite((name) => [...name.replace(/[\p{C}\s]+/gu, " ").trim()].slice(0, MAX_NAME_LENGTH).join(""))
    .nullish(),
  redirect_uris: z
    .array(z.string())
    .overwrite((uris) => uris.filter(isSafeRedirect))
    .min(1, "must hold an https:// address, an http:// one on localhost or an app's own, with no fragment"),
  token_endpoint_auth_method: z.enum(CLIENT_AUTH_METHODS).nullish(),
  token_endpoint_auth_methods_supported: z.array(z.string()).nullish(),
  jwks_uri: z.string().nullish(),
  jwks: keySetSchema.nullish(),
});

export type ClientDescription = z.output<typeof clientSchema>;

export function parseClient(json: unknown): ClientDescription {
  if (json === undefined) throw new OAuthError(400, "invalid_client_metadata", "the body is not JSON");
  const parsed = clientSchema.safeParse(json);
  if (!parsed.success) {
    const [field, problem] = firstIssue(parsed.error);
    const code = field.startsWith("redirect_uris") ? "invalid_redirect_uri" : "invalid_client_metadata";
    throw new OAuthError(400, code, `${field || "the metadata"}: ${problem}`);
  }
  if (Buffer.byteLength(JSON.stringify(parsed.data)) <= MAX_KEPT_BYTES) return parsed.data;
  throw new OAuthError(
    400,
    "invalid_client_metadata",
    `its addresses and keys exceed ${MAX_KEPT_BYTES} bytes`,
  );
}

export function isDocumentUrl(clientId: string): boolean {
  return /^https?:\/\//.test(clientId);
}

/** The ways of authenticating that a client's document lists. */
export function methodsOf(client: ClientDescription): string[] {
  return client.token_endpoint_auth_methods_supported ?? [client.token_endpoint_auth_method ?? "none"];
}

/** How a request must authenticate. Where a document lists both methods, as ChatGPT's does, it may be signed or not. */
export function methodOf(id: string, client: ClientDescription, isSigned: boolean): AuthMethod {
  if (!isDocumentUrl(id)) return client.token_endpoint_auth_method ?? "client_secret_basic";
  const methods = methodsOf(client);
  const mustSign = !methods.includes("none") || (isSigned && methods.includes("private_key_jwt"));
  return mustSign ? "private_key_jwt" : "none";
}

/** What oidc-provider takes of a description. Every client gets refresh tokens. */
export function providerMetadata({ client_name, redirect_uris, jwks, jwks_uri }: ClientDescription) {
  const isHttps = (uri: string): boolean => new URL(uri).protocol === "https:";
  // Only a native client may have its own scheme, or a loopback address on any port (RFC 8252, section 7).
  const isNative = !redirect_uris.every(isHttps);
  return {
    client_name: client_name || undefined,
    // oidc-provider refuses a whole native client for one https://localhost.
    redirect_uris: redirect_uris.filter((uri) => !(isNative && isHttps(uri) && isLoopback(new URL(uri)))),
    jwks: jwks ?? undefined,
    jwks_uri: jwks_uri ?? undefined,
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code" as const],
    application_type: isNative ? ("native" as const) : ("web" as const),
  };
}
