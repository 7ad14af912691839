import * as client from "openid-client";
import type { OpenIdSettings } from "../config/auth.ts";
import { digest } from "../runtime/tokens.ts";

const TIMEOUT_SECONDS = 10;

/**
 * Sign-in through an OpenID Connect provider. One random secret, which stays in the browser's cookie, yields
 * the PKCE verifier, the state and the nonce, so an unfinished sign-in leaves nothing here.
 */
export class OpenId {
  static async discover(settings: OpenIdSettings, callbackUrl: string): Promise<OpenId> {
    const { issuer, clientId, clientSecret } = settings;
    const credentials = clientSecret ? withSecret(clientSecret) : client.None();
    const provider = await client.discovery(
      new URL(issuer),
      clientId,
      {},
      credentials,
      discoveryOptions(issuer),
    );
    return new OpenId(provider, settings, callbackUrl);
  }

  private constructor(
    private readonly provider: client.Configuration,
    private readonly settings: OpenIdSettings,
    private readonly callbackUrl: string,
  ) {}

  signInUrl(secret: string): string {
    return client.buildAuthorizationUrl(this.provider, {
      redirect_uri: this.callbackUrl,
      scope: [...new Set(["openid", ...this.settings.scopes])].join(" "),
      code_challenge: digest(secret),
      code_challenge_method: "S256",
      state: digest(`state ${secret}`),
      nonce: digest(`nonce ${secret}`),
    }).href;
  }

  /** Checks what the provider sent back to the callback, and returns what it says of the person. */
  async claims(secret: string, query: string): Promise<Record<string, unknown>> {
    const tokens = await client.authorizationCodeGrant(this.provider, new URL(this.callbackUrl + query), {
      pkceCodeVerifier: secret,
      expectedState: digest(`state ${secret}`),
      expectedNonce: digest(`nonce ${secret}`),
    });
    const claims = tokens.claims() as client.IDToken;
    if (this.settings.claim in claims) return claims;
    return client.fetchUserInfo(this.provider, tokens.access_token, claims.sub);
  }
}

/** Where an authorization server publishes its keys, by OpenID Connect's discovery or else RFC 8414's. */
export async function discoverJwksUri(issuer: string): Promise<string> {
  const discover = (algorithm: "oidc" | "oauth2"): Promise<client.Configuration> =>
    client.discovery(new URL(issuer), "wakeline", {}, undefined, { ...discoveryOptions(issuer), algorithm });
  const { jwks_uri } = (await discover("oidc").catch(() => discover("oauth2"))).serverMetadata();
  if (!jwks_uri) throw new Error(`${issuer} does not say where its keys are. Set auth.outside.jwksUri`);
  return jwks_uri;
}

// Providers hold a client to its registered method, and Basic is the default one.
function withSecret(secret: string): client.ClientAuth {
  return (server, metadata, body, headers) => {
    const basic = server.token_endpoint_auth_methods_supported?.includes("client_secret_basic") ?? true;
    if (!basic) return client.ClientSecretPost(secret)(server, metadata, body, headers);
    // openid-client's own Basic also escapes "-" and "_", which Gitea does not unescape.
    const pair = [metadata.client_id, secret].map(encodeURIComponent).join(":");
    headers.set("authorization", `Basic ${btoa(pair)}`);
  };
}

// The operator chose this address, and a provider on the same machine or LAN often has no TLS.
function discoveryOptions(issuer: string): client.DiscoveryRequestOptions {
  const plain = new URL(issuer).protocol === "http:";
  return { timeout: TIMEOUT_SECONDS, execute: plain ? [client.allowInsecureRequests] : [] };
}
