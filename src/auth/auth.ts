import type { OpenIdSettings } from "../config/auth.ts";
import type { Core } from "../core.ts";
import type { Caller } from "../feed/caller.ts";
import { Unanswered } from "../feed/refusal.ts";
import { type Cleaner, expireRows } from "../store/retention.ts";
import { callerOf } from "./connections.ts";
import { Invites } from "./invites.ts";
import { lazy } from "./lazy.ts";
import { issuesOwnTokens, resourceOf } from "./oauth/metadata.ts";
import type { OAuthServer } from "./oauth/server.ts";
import { Tokens } from "./oauth/tokens.ts";
import type { OpenId } from "./openid.ts";
import { SignIns } from "./sign-ins.ts";
import { type MapSubject, subjectMapper } from "./subject-mapping.ts";

export const OPENID_CALLBACK_PATH = "/sign-in/callback";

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

export function createAuth(core: Core): Auth {
  const { settings, store, clock, connections } = core;
  const invites = new Invites(store, clock);
  const signIns = new SignIns(store, clock);
  const tokens = new Tokens(store, clock, connections, resourceOf(settings));
  const own = issuesOwnTokens(settings);
  const outside = outsideIssuer(core);

  const openServer = async (): Promise<OAuthServer> => {
    const { OAuthServer } = await import("./oauth/server.ts");
    return OAuthServer.open({ ...core, tokens, hasLeft: (subject) => hasLeft(core, subject) });
  };

  return {
    invites,
    signIns,
    server: own ? lazy(openServer) : undefined,
    openid: settings.auth.openid?.clientId ? openIdProvider(core, settings.auth.openid) : undefined,
    useToken: async (token) => (own ? callerOf(tokens.use(token)) : (await outside?.())?.use(token)),
    cleaners: [
      ...invites.cleaners,
      ...signIns.cleaners,
      ...tokens.cleaners,
      expireRows(store, "oauthClients", "expiresAt", 0),
    ],
  };
}

// While the host cannot answer, tokens are still renewed. Whatever they are then used for is checked again.
async function hasLeft({ access }: Core, subject: string): Promise<boolean> {
  try {
    return !(await access.inquire().isMember(subject));
  } catch (error) {
    if (error instanceof Unanswered) return false;
    throw error;
  }
}

function openIdProvider({ settings, source, access }: Core, openid: OpenIdSettings): Auth["openid"] {
  const callbackUrl = settings.publicUrl + OPENID_CALLBACK_PATH;
  return {
    label: openid.label ?? new URL(openid.issuer).host,
    provider: lazy(async () => (await import("./openid.ts")).OpenId.discover(openid, callbackUrl)),
    mapSubject: subjectMapper("auth.openid", openid, source, access.ask),
  };
}

function outsideIssuer(core: Core) {
  const { outside } = core.settings.auth;
  if (!outside) return undefined;
  const mapSubject = subjectMapper("auth.outside", outside, core.source, core.access.ask);
  return lazy(async () => new (await import("./outside.ts")).OutsideIssuer(outside, { ...core, mapSubject }));
}
