import * as client from "openid-client";
import type { OpenIdSettings } from "../../config/auth.ts";
import { HostUnavailable } from "../../feed/refusal.ts";
import { type Clock, DAY, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { digest } from "../../runtime/tokens.ts";
import type { AccountSecret } from "../accounts/linked-tokens.ts";

const TIMEOUT_SECONDS = 10;
const OFFLINE = "offline_access";
/** A token is renewed when this much of its life has passed, or after a day. */
const RENEW_AT_SHARE = 0.75;

interface OpenIdFailure {
  /** The person said no, the provider gave no answer, or it turned down our request. */
  kind: "cancelled" | "providerDown" | "providerRefused";
  /** For the log. */
  reason: string;
}

/**
 * Sign-in through an OpenID Connect provider. One random secret, which stays in the browser's cookie, yields
 * the PKCE verifier and the nonce, so an unfinished sign-in leaves nothing here.
 */
export class OpenId {
  #provider: client.Configuration | undefined;
  #discovering: Promise<client.Configuration> | undefined;

  constructor(
    private readonly settings: OpenIdSettings,
    private readonly callbackUrl: string,
    private readonly clock: Clock,
  ) {}

  /** Asks the provider first, so that nobody is sent to one that is down. With `anew`, the provider must ask for a login. */
  async signInUrl({ secret, state }: SignInAttempt, { anew = false } = {}): Promise<string> {
    const provider = await this.#discover();
    const scopes = new Set(["openid", ...this.settings.scopes]);
    if (this.settings.isApp && provider.serverMetadata().scopes_supported?.includes(OFFLINE))
      scopes.add(OFFLINE);
    // Without "consent", a provider ignores the request for a refresh token (OpenID Connect Core, section 11).
    const prompt = [anew && "login", scopes.has(OFFLINE) && "consent"].filter(Boolean).join(" ");
    return client.buildAuthorizationUrl(provider, {
      redirect_uri: this.callbackUrl,
      scope: [...scopes].join(" "),
      code_challenge: digest(secret),
      code_challenge_method: "S256",
      state,
      nonce: digest(`nonce ${secret}`),
      ...(prompt && { prompt }),
    }).href;
  }

  /** Checks what the provider sent back to the callback, and returns what it says of the person. */
  async finish({ secret, state }: SignInAttempt, query: string): Promise<SignedIn> {
    const provider = this.#provider ?? (await this.#discover());
    const tokens = await client.authorizationCodeGrant(provider, new URL(this.callbackUrl + query), {
      pkceCodeVerifier: secret,
      expectedState: state,
      expectedNonce: digest(`nonce ${secret}`),
    });
    const claims = tokens.claims() as client.IDToken;
    const { claim, isApp } = this.settings;
    if (isApp) return { claims, appSecret: this.#secretOf(tokens) };
    const needed = claim === "email" ? [claim, "email_verified"] : [claim];
    if (needed.every((name) => name in claims)) return { claims };
    // User info may give another address, so the ID token's `email_verified` must not vouch for it.
    const userInfo = await client.fetchUserInfo(provider, tokens.access_token, claims.sub);
    return { claims: { ...claims, email_verified: undefined, ...userInfo } };
  }

  /** A new token for the app, or nothing if the provider refuses. */
  async renew(refreshToken: string): Promise<AccountSecret | undefined> {
    try {
      const provider = this.#provider ?? (await this.#discover());
      return this.#secretOf(await client.refreshTokenGrant(provider, refreshToken), refreshToken);
    } catch (error) {
      const { kind, reason } = this.explain(error);
      // Not only invalid_grant: Gitea calls an expired refresh token unauthorized_client.
      if (kind !== "providerDown" && error instanceof client.ResponseBodyError) return undefined;
      throw new HostUnavailable(`the OpenID provider did not renew a token: ${reason}`);
    }
  }

  /** Sorts an error that `signInUrl` or `finish` has thrown. */
  explain(error: unknown): OpenIdFailure {
    // openid-client's messages are general. The provider's own answer is in these fields.
    const { error: code, code: kind, cause } = error as { error?: string; code?: string; cause?: unknown };
    const status = (error as { status?: number }).status ?? (cause as Partial<Response> | undefined)?.status;
    const detail = cause instanceof Error ? cause.message : (status ?? messageOf(error));
    const reason = code ?? (status === 401 ? "invalid_client" : String(detail));
    if (code === "access_denied") return { kind: "cancelled", reason };
    const isUnreachable = error instanceof TypeError || kind === "OAUTH_TIMEOUT";
    const isFailing = code === "server_error" || code === "temporarily_unavailable" || (status ?? 0) >= 500;
    // A provider refuses in JSON, or with a 401. Any other answer is a proxy's, such as a maintenance page.
    const isOtherPage =
      cause instanceof Response && status !== 401 && !cause.headers.get("content-type")?.includes("json");
    const isDown = isUnreachable || isFailing || isOtherPage || status === 429;
    return { kind: isDown ? "providerDown" : "providerRefused", reason };
  }

  #secretOf(tokens: client.TokenEndpointResponse, earlierRefreshToken?: string): AccountSecret {
    const { access_token: token, refresh_token: refreshToken = earlierRefreshToken, expires_in } = tokens;
    if (!refreshToken) return { token };
    const now = this.clock.now();
    const lifeMs = expires_in ? expires_in * SECOND : undefined;
    const renewAt = now + Math.min(RENEW_AT_SHARE * (lifeMs ?? Number.POSITIVE_INFINITY), DAY);
    return { token, renewal: { refreshToken, renewAt, expiresAt: lifeMs ? now + lifeMs : null } };
  }

  #discover(): Promise<client.Configuration> {
    const { issuer, clientId, clientSecret } = this.settings;
    const credentials = clientSecret ? withSecret(clientSecret) : client.None();
    this.#discovering ??= client
      .discovery(new URL(issuer), clientId, {}, credentials, discoveryOptions(issuer))
      .then((provider) => (this.#provider = provider))
      .finally(() => (this.#discovering = undefined));
    return this.#discovering;
  }
}

/** What the provider says of a person and, where it is the app itself, their token for the app. */
export interface SignedIn {
  claims: Record<string, unknown>;
  appSecret?: AccountSecret;
}

/** One trip to the provider and back. */
interface SignInAttempt {
  secret: string;
  state: string;
}

/** Where an authorization server publishes its keys, by OpenID Connect's discovery or else RFC 8414's. */
export async function discoverJwksUri(issuer: string): Promise<string> {
  const discover = (algorithm: "oidc" | "oauth2"): Promise<client.Configuration> =>
    client.discovery(new URL(issuer), "wakeline", {}, undefined, { ...discoveryOptions(issuer), algorithm });
  const { jwks_uri } = (await discover("oidc").catch(() => discover("oauth2"))).serverMetadata();
  if (!jwks_uri) throw new Error(`${issuer} does not say where its keys are. Set auth.outside.jwksUri`);
  return jwks_uri;
}

// A provider accepts only the method that the client registered with, which is Basic unless it does not offer that.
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
