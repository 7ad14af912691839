import type { Settings } from "../../config/settings.ts";

/** Our one scope. Which tools a grant opens is chosen on the consent page, not by scope. */
export const SCOPE = "mcp";

export const CLIENT_AUTH_METHODS = [
  "none",
  "private_key_jwt",
  "client_secret_basic",
  "client_secret_post",
] as const;
export const ASSERTION_ALGORITHMS = ["RS256", "PS256", "ES256", "EdDSA", "Ed25519"] as const;

/** Under `publicUrl`. */
export const OAUTH_PATHS = {
  authorization: "/oauth/authorize",
  token: "/oauth/token",
  revocation: "/oauth/revoke",
  registration: "/oauth/register",
  jwks: "/oauth/jwks",
};

const RESOURCE_METADATA = "/.well-known/oauth-protected-resource";
const SERVER_METADATA = ["/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"];

/** The endpoint's URL, which tokens are bound to. */
export function resourceOf({ publicUrl, mcpPath }: Settings): string {
  return publicUrl + mcpPath;
}

export function issuesOwnTokens({ auth }: Settings): boolean {
  return auth.oauth && !auth.outside;
}

/** The scopes that a client should ask for, or undefined where OAuth is not on offer. */
export function scopesOf({ auth }: Settings): string[] | undefined {
  if (auth.outside) return Object.keys(auth.outside.scopes);
  return auth.oauth ? [SCOPE] : undefined;
}

/** What a tool's listing says that it needs. ChatGPT asks only for the scopes that tools declare. */
export function securitySchemes({ auth }: Settings, tool: string, writes = false): object[] | undefined {
  if (!auth.outside) return auth.oauth ? [{ type: "oauth2", scopes: [SCOPE] }] : undefined;
  const scopes = Object.entries(auth.outside.scopes);
  const narrowest =
    scopes.find(([, tools]) => tools !== "all" && tools.includes(tool)) ??
    scopes.find(([, tools]) => tools === "all" && !writes);
  return [{ type: "oauth2", scopes: narrowest ? [narrowest[0]] : [] }];
}

/** A `WWW-Authenticate` value. It points under `publicUrl`, which every proxy forwards. */
export function challenge(settings: Settings, error?: "invalid_token" | "insufficient_scope"): string {
  const scopes = scopesOf(settings);
  const fields = [
    scopes && `resource_metadata="${settings.publicUrl}${RESOURCE_METADATA}${settings.mcpPath}"`,
    scopes && `scope="${scopes.join(" ")}"`,
    error && `error="${error}"`,
  ];
  return `Bearer ${fields.filter(Boolean).join(", ")}`.trim();
}

/**
 * Path → metadata document. Under a path prefix, RFC 8414 and RFC 9728 put the prefix after the well-known
 * name, while other clients look under the prefix or at the root, so each document has several paths.
 */
export function metadataDocuments(settings: Settings): Map<string, object> {
  const prefix = new URL(settings.publicUrl).pathname.replace(/\/$/, "");
  const documents = new Map<string, object>();
  if (scopesOf(settings)) {
    for (const suffix of ["", settings.mcpPath, prefix + settings.mcpPath]) {
      documents.set(RESOURCE_METADATA + suffix, resourceMetadata(settings));
    }
  }
  if (issuesOwnTokens(settings)) {
    for (const name of SERVER_METADATA) {
      for (const suffix of ["", prefix]) documents.set(name + suffix, serverMetadata(settings));
    }
  }
  return documents;
}

function resourceMetadata(settings: Settings): object {
  return {
    resource: resourceOf(settings),
    resource_name: settings.name,
    authorization_servers: [settings.auth.outside?.issuer ?? settings.publicUrl],
    scopes_supported: scopesOf(settings),
    bearer_methods_supported: ["header"],
  };
}

// Written here rather than by oidc-provider, so that discovery does not load it.
function serverMetadata({ publicUrl, auth }: Settings): object {
  return {
    issuer: publicUrl,
    authorization_endpoint: publicUrl + OAUTH_PATHS.authorization,
    token_endpoint: publicUrl + OAUTH_PATHS.token,
    revocation_endpoint: publicUrl + OAUTH_PATHS.revocation,
    registration_endpoint: publicUrl + OAUTH_PATHS.registration,
    jwks_uri: publicUrl + OAUTH_PATHS.jwks,
    // `openid` is honoured but not listed: ChatGPT asks for every OpenID scope that it sees.
    scopes_supported: [SCOPE, "offline_access"],
    response_types_supported: ["code"],
    response_modes_supported: ["query"],
    grant_types_supported: ["authorization_code", "refresh_token"],
    code_challenge_methods_supported: ["S256"],
    token_endpoint_auth_methods_supported: CLIENT_AUTH_METHODS,
    token_endpoint_auth_signing_alg_values_supported: ASSERTION_ALGORITHMS,
    revocation_endpoint_auth_methods_supported: CLIENT_AUTH_METHODS,
    revocation_endpoint_auth_signing_alg_values_supported: ASSERTION_ALGORITHMS,
    authorization_response_iss_parameter_supported: true,
    client_id_metadata_document_supported: auth.clientDocuments,
    request_uri_parameter_supported: false,
    subject_types_supported: ["public"],
    id_token_signing_alg_values_supported: ["RS256"],
  };
}
