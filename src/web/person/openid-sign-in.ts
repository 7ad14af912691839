// The trip to an OpenID provider and back. Each attempt has a cookie of its own, named by its `state`, which holds its
// secret and the page that the person came for, so tabs do not disturb each other. Whatever goes wrong ends in a
// redirect to the sign-in page, which can be reloaded and still knows that page.
import type { Accounts } from "../../auth/accounts/accounts.ts";
import type { AccountSecret } from "../../auth/accounts/linked-tokens.ts";
import type { OpenIdProvider } from "../../auth/auth.ts";
import { isUnverified } from "../../auth/sign-in/subject-mapping.ts";
import type { Members } from "../../feed/access/members.ts";
import { HostUnavailable } from "../../feed/refusal.ts";
import { DAY } from "../../runtime/clock.ts";
import type { Logger } from "../../runtime/logger.ts";
import { randomToken } from "../../runtime/tokens.ts";
import { ownPage, PATHS } from "../page/paths.ts";
import { toLinked } from "./account.ts";
import type { PageVisit } from "./page-visit.ts";
import type { People } from "./people.ts";
import { toSignIn } from "./sign-in-page.ts";

const COOKIE = "openid.";
const ATTEMPT_MS = DAY;
/** Of all unfinished attempts in one browser. Proxies refuse a Cookie header of 8 KB. */
const MAX_ATTEMPT_CHARACTERS = 4000;
const NO_MEMBER = "an OpenID account does not map to a member";

type Claims = Record<string, unknown>;

interface Parts {
  openid: OpenIdProvider;
  members: Members;
  accounts: Accounts;
  people: People;
  logger: Logger;
}

export async function startOpenId(parts: Parts, visit: PageVisit): Promise<Response> {
  const attempt = { secret: randomToken(32), state: randomToken() };
  const provider = await parts.openid.provider();
  try {
    const url = await provider.signInUrl(attempt, { anew: visit.fields.has("anew") });
    remember(visit, attempt.state, attempt.secret + visit.next);
    return visit.redirect(url);
  } catch (error) {
    return failed(parts, visit, error);
  }
}

export async function finishOpenId(parts: Parts, visit: PageVisit): Promise<Response> {
  const state = visit.fields.get("state") ?? "";
  const [, secret, wanted] = visit.cookie(COOKIE + state)?.match(/^([\w-]+)(\/.*)$/) ?? [];
  visit.next = ownPage(wanted);
  if (!secret) return toSignIn(visit, "stale");
  visit.setCookie(COOKIE + state, "", 0);
  try {
    const provider = await parts.openid.provider();
    const { claims, appSecret } = await provider.finish({ secret, state }, visit.event.url.search);
    return await (appSecret
      ? admitByToken(parts, visit, claims, appSecret)
      : admitByClaim(parts, visit, claims));
  } catch (error) {
    return error instanceof HostUnavailable ? toSignIn(visit, "appDown") : failed(parts, visit, error);
  }
}

async function admitByClaim(parts: Parts, visit: PageVisit, claims: Claims): Promise<Response> {
  const { openid, members, people, logger } = parts;
  const subject = await openid.mapSubject(claims);
  const member = subject && (await members.find(subject));
  if (!subject || !member) {
    const trouble = claims.email && isUnverified(openid.claim, claims) ? "unverified" : "noAccess";
    logger.info({ sub: claims.sub, subject, trouble }, NO_MEMBER);
    return toSignIn(visit, trouble);
  }
  people.signIn(visit, subject, member, nameIn(claims));
  return visit.goTo(visit.next);
}

/** Where the provider is the app, the app says whose token this is, and no claim is mapped. */
async function admitByToken(
  parts: Parts,
  visit: PageVisit,
  claims: Claims,
  secret: AccountSecret,
): Promise<Response> {
  const { members, accounts, people, logger } = parts;
  const identity = await accounts.identify(secret.token);
  if (identity === "nameless") return toSignIn(visit, "appDown");
  if (typeof identity === "string") {
    logger.warn(
      {},
      "source.api does not accept the OpenID provider's token; see auth.openid.scopes and isApp",
    );
    return toSignIn(visit, "providerRefused");
  }
  const { subject, name = nameIn(claims) } = identity;
  // Someone who is signed in has come to link their account, and the provider's session may be another's.
  const linker = await people.at(visit);
  if (linker && linker.subject !== subject)
    return visit.goTo(PATHS.link, { news: "otherAccount", next: visit.next });
  const member = await members.ownerOf(identity);
  if (!member) {
    logger.info({ sub: claims.sub, subject, trouble: "noAccess" }, NO_MEMBER);
    return toSignIn(visit, "noAccess");
  }
  if (linker) {
    accounts.link(identity, member, secret);
    return toLinked(visit);
  }
  await people.offerToken(visit, identity, member, secret);
  people.signIn(visit, subject, member, name);
  return visit.goTo(visit.next);
}

function nameIn({ name, preferred_username, email }: Claims): string | undefined {
  return [name, preferred_username, email].find((one) => typeof one === "string");
}

async function failed({ openid, logger }: Parts, visit: PageVisit, error: unknown): Promise<Response> {
  const { kind, reason } = (await openid.provider()).explain(error);
  logger[kind === "cancelled" ? "info" : "warn"]({ reason }, "an OpenID sign-in failed");
  return toSignIn(visit, kind);
}

/** Makes room by forgetting the oldest attempts, whose cookies a browser sends first. */
function remember(visit: PageVisit, state: string, value: string): void {
  const sizeOf = (text = ""): number => 100 + encodeURIComponent(text).length;
  let size = sizeOf(value);
  for (const name of visit.cookieNames(COOKIE).reverse()) {
    size += sizeOf(visit.cookie(name));
    if (size > MAX_ATTEMPT_CHARACTERS) visit.setCookie(name, "", 0);
  }
  visit.setCookie(COOKIE + state, value, ATTEMPT_MS);
}
