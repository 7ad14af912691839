import type { JWK } from "oidc-provider";
import { InvalidTarget } from "oidc-provider/lib/helpers/errors.js";
import { Provider } from "oidc-provider/lib/provider.js";
import type { Members } from "../../feed/access/members.ts";
import { ifUnanswered } from "../../feed/refusal.ts";
import { type Clock, MINUTE, SECOND } from "../../runtime/clock.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { createAdapters, GRANTED_SCOPES, type Storage } from "./adapter.ts";
import { OAuthError } from "./errors.ts";
import { connectionIdOf } from "./grants.ts";
import { ASSERTION_ALGORITHMS, CLIENT_AUTH_METHODS, OAUTH_PATHS } from "./metadata.ts";
import { LIFETIME_MS } from "./tokens.ts";

// Per grant, so only its holder can reach the limit. It bounds the tokens that one grant can leave in the store.
const REFRESHES = { burst: 300, perSecond: 1 / 10 };

interface ProviderOptions extends Storage {
  issuer: string;
  signingKey: JWK;
  clock: Clock;
  members: Members;
}

/** oidc-provider, set up for MCP. Every default that would print a notice is replaced. */
export function createProvider(options: ProviderOptions): Provider {
  const { issuer, resource, signingKey, connections, members, clock } = options;
  const refreshes = new RateLimit(REFRESHES, clock);
  const off = { enabled: false };

  const provider = new Provider(issuer, {
    adapter: createAdapters(options),
    jwks: { keys: [signingKey] },
    routes: OAUTH_PATHS,
    responseTypes: ["code"],
    pkce: { required: () => true },
    clientAuthMethods: [...CLIENT_AUTH_METHODS],
    enabledJWA: { clientAuthSigningAlgValues: [...ASSERTION_ALGORITHMS] },
    features: {
      devInteractions: off,
      dPoP: off,
      pushedAuthorizationRequests: off,
      rpInitiatedLogout: off,
      userinfo: off,
      revocation: { enabled: true, allowedPolicy: (_, client, token) => token.clientId === client.clientId },
      resourceIndicators: {
        defaultResource: () => resource,
        getResourceServerInfo(_, indicator) {
          if (indicator !== resource) throw new InvalidTarget(`the only resource here is ${resource}`);
          return { scope: GRANTED_SCOPES, accessTokenFormat: "opaque" };
        },
      },
    },
    ttl: {
      AuthorizationCode: LIFETIME_MS.AuthorizationCode / SECOND,
      AccessToken: LIFETIME_MS.AccessToken / SECOND,
      RefreshToken: LIFETIME_MS.RefreshToken / SECOND,
      IdToken: LIFETIME_MS.AccessToken / SECOND,
      // Neither outlives the request that made it.
      Interaction: MINUTE / SECOND,
      Session: MINUTE / SECOND,
    },
    expiresWithSession: () => false,
    issueRefreshToken: () => true,
    rotateRefreshToken({ oidc }) {
      if (refreshes.take(oidc.grant?.jti ?? "")) return true;
      throw new OAuthError(429, "temporarily_unavailable", "this grant is being refreshed too often");
    },
    async findAccount(_, subject, token) {
      const grant = token && "grantId" in token && connections.find(connectionIdOf(token.grantId ?? ""));
      // A host that cannot answer must not cost the client its grant.
      if (grant && !(await members.confirm({ ...grant, subject }).catch(ifUnanswered(true))))
        return undefined;
      return { accountId: subject, claims: () => ({ sub: subject }) };
    },
    // oidc-provider's own requests would bypass our address guard, so we hand it clients with their keys already fetched.
    fetch: () => Promise.reject(new Error("oidc-provider must not make requests")),
    clientBasedCORS: () => false,
    renderError(ctx, error) {
      ctx.body = error;
    },
  });
  // oidc-provider then takes the scheme from X-Forwarded-Proto. Only `call-provider.ts` sets that, never a client.
  provider.proxy = true;
  return provider;
}
