import type { OpenIdSettings, OutsideSettings } from "../config/auth.ts";
import type { Settings } from "../config/settings.ts";
import type { Access } from "../feed/access/access.ts";
import type { Members } from "../feed/access/members.ts";
import type { Caller } from "../feed/caller.ts";
import type { MonotonicClock } from "../runtime/clock.ts";
import { UsageError } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Resolver } from "../runtime/resolver.ts";
import type { ApiClient } from "../source/api/client.ts";
import type { Source } from "../source/contract.ts";
import { type Cleaner, expireRows } from "../store/retention.ts";
import type { Store } from "../store/store.ts";
import type { Accounts } from "./accounts/accounts.ts";
import { TokenCheck } from "./accounts/token-check.ts";
import { type Connections, callerOf } from "./connections.ts";
import { issuesOwnTokens, resourceOf } from "./oauth/metadata.ts";
import type { OAuthServer } from "./oauth/server.ts";
import { loadServerKeys } from "./oauth/server-keys.ts";
import { Tokens } from "./oauth/tokens.ts";
import { lazy } from "./once.ts";
import type { OutsideIssuer } from "./outside.ts";
import { Invites } from "./sign-in/invites.ts";
import type { OpenId } from "./sign-in/openid.ts";
import { SignIns } from "./sign-in/sign-ins.ts";
import { type MapSubject, subjectMapper } from "./sign-in/subject-mapping.ts";

export const OPENID_CALLBACK_PATH = "/sign-in/callback";

interface Parts {
  settings: Settings;
  store: Store;
  source: Source;
  api: ApiClient | undefined;
  access: Access;
  members: Members;
  connections: Connections;
  accounts: Accounts;
  clock: MonotonicClock;
  resolver: Resolver;
  logger: Logger;
}

export interface OpenIdProvider extends Pick<OpenIdSettings, "claim" | "isApp" | "issuer"> {
  label: string;
  provider(): Promise<OpenId>;
  mapSubject: MapSubject;
}

/** Sign-in and OAuth, as far as the settings turn them on. The heavy libraries load on first use. */
export interface Auth {
  invites: Invites;
  signIns: SignIns;
  tokenCheck: TokenCheck;
  /** Our authorization server. */
  server: (() => Promise<OAuthServer>) | undefined;
  openid: OpenIdProvider | undefined;
  /** Who an access token of our authorization server stands for. */
  useOwnToken: ((token: string) => Caller | undefined) | undefined;
  /** The same for the outside issuer, which takes the place of our server. */
  useOutsideToken: ((token: string) => Promise<Caller | undefined>) | undefined;
  cleaners: Cleaner[];
}

export function createAuth(parts: Parts): Auth {
  const { settings, store, source, api, access, connections, accounts, clock } = parts;
  const invites = new Invites(store, clock);
  const signIns = new SignIns(store, clock);
  const tokens = new Tokens(store, clock, connections, resourceOf(settings));
  const own = issuesOwnTokens(settings);
  const outside = settings.auth.outside && outsideIssuer(settings.auth.outside);

  async function openServer(): Promise<OAuthServer> {
    const { OAuthServer } = await import("./oauth/server.ts");
    return new OAuthServer({ ...parts, tokens }, await loadServerKeys(store));
  }

  function outsideIssuer(issuer: OutsideSettings): () => Promise<OutsideIssuer> {
    const mapSubject = subjectMapper("auth.outside", issuer, source, access.ask);
    return lazy(async () => {
      const { OutsideIssuer } = await import("./outside.ts");
      return new OutsideIssuer(issuer, { ...parts, mapSubject });
    });
  }

  function openIdProvider(openid: OpenIdSettings): OpenIdProvider {
    const callbackUrl = settings.publicUrl + OPENID_CALLBACK_PATH;
    const provider = lazy(
      async () => new (await import("./sign-in/openid.ts")).OpenId(openid, callbackUrl, clock),
    );
    if (openid.isApp) {
      if (!api?.needsToken || api.takesUser)
        throw new UsageError(
          'auth.openid.isApp: needs source.api, with a header such as "Authorization": "Bearer {token}"',
        );
      accounts.renewals.exchange = async (refreshToken) => (await provider()).renew(refreshToken);
    }
    const { claim, isApp, issuer, label = isApp ? settings.name : new URL(issuer).host } = openid;
    const mapSubject = subjectMapper("auth.openid", openid, source, access.ask);
    return { label, claim, isApp, issuer, provider, mapSubject };
  }

  return {
    invites,
    signIns,
    tokenCheck: new TokenCheck(accounts, clock),
    server: own ? lazy(openServer) : undefined,
    openid: settings.auth.openid?.clientId ? openIdProvider(settings.auth.openid) : undefined,
    useOwnToken: own ? (token) => callerOf(tokens.use(token)) : undefined,
    useOutsideToken: outside && (async (token) => (await outside()).use(token)),
    cleaners: [
      ...invites.cleaners,
      ...signIns.cleaners,
      ...tokens.cleaners,
      expireRows(store, "oauthClients", "expiresAt", 0),
    ],
  };
}
