import type { OpenIdSettings } from "../config/auth.ts";
import type { Access } from "../feed/access.ts";
import type { Caller } from "../feed/caller.ts";
import type { Source } from "../source/contract.ts";
import { type Cleaner, expireRows } from "../store/retention.ts";
import { callerOf } from "./connections.ts";
import { Invites } from "./invites.ts";
import { lazy } from "./lazy.ts";
import { issuesOwnTokens, resourceOf } from "./oauth/metadata.ts";
import type { OAuthServer, ServerParts } from "./oauth/server.ts";
import { Tokens } from "./oauth/tokens.ts";
import type { OpenId } from "./openid.ts";
import { SignIns } from "./sign-ins.ts";
import { type MapSubject, subjectMapper } from "./subject-mapping.ts";

export const OPENID_CALLBACK_PATH = "/sign-in/callback";

type Parts = Omit<ServerParts, "tokens"> & { source: Source; access: Access };

/** Sign-in and OAuth, as far as the settings turn them on. The heavy libraries load on first use. */
export interface Auth {
  invites: Invites;
  signIns: SignIns;
  /** Our authorization server. */
  server: (() => Promise<OAuthServer>) | undefined;
  openid: { label: string; provider(): Promise<OpenId>; mapSubject: MapSubject } | undefined;
  /** Who an access token stands for, ours or the outside issuer's. */
  useToken(token: string): Promise<Caller | undefined>;
  cleaners: Cleaner[];
}

export function createAuth(parts: Parts): Auth {
  const { settings, store, clock, connections } = parts;
  const invites = new Invites(store, clock);
  const signIns = new SignIns(store, clock);
  const tokens = new Tokens(store, clock, connections, resourceOf(settings));
  const own = issuesOwnTokens(settings);
  const outside = outsideIssuer(parts);

  const openServer = async (): Promise<OAuthServer> => {
    const { OAuthServer } = await import("./oauth/server.ts");
    return OAuthServer.open({ ...parts, tokens });
  };

  return {
    invites,
    signIns,
    server: own ? lazy(openServer) : undefined,
    openid: settings.auth.openid?.clientId ? openIdProvider(parts, settings.auth.openid) : undefined,
    useToken: async (token) => (own ? callerOf(tokens.use(token)) : (await outside?.())?.use(token)),
    cleaners: [
      ...invites.cleaners,
      ...signIns.cleaners,
      ...tokens.cleaners,
      expireRows(store, "oauthClients", "expiresAt", 0),
    ],
  };
}

function openIdProvider({ settings, source, access }: Parts, openid: OpenIdSettings): Auth["openid"] {
  const callbackUrl = settings.publicUrl + OPENID_CALLBACK_PATH;
  return {
    label: openid.label ?? new URL(openid.issuer).host,
    provider: lazy(async () => (await import("./openid.ts")).OpenId.discover(openid, callbackUrl)),
    mapSubject: subjectMapper("auth.openid", openid, source, access.ask),
  };
}

function outsideIssuer(parts: Parts) {
  const { outside } = parts.settings.auth;
  if (!outside) return undefined;
  const mapSubject = subjectMapper("auth.outside", outside, parts.source, parts.access.ask);
  return lazy(
    async () => new (await import("./outside.ts")).OutsideIssuer(outside, { ...parts, mapSubject }),
  );
}
