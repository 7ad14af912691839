import type { Accounts } from "../../auth/accounts/accounts.ts";
import type { OpenIdProvider } from "../../auth/auth.ts";
import type { SignedIn } from "../../auth/sign-in/openid.ts";
import { isUnverified } from "../../auth/sign-in/subject-mapping.ts";
import type { Members } from "../../feed/access/members.ts";
import { HostUnavailable } from "../../feed/refusal.ts";
import { DAY } from "../../runtime/clock.ts";
import type { Logger } from "../../runtime/logger.ts";
import { randomToken } from "../../runtime/tokens.ts";
import { ownPage } from "../page/paths.ts";
import type { Visit } from "../page/visit.ts";
import { LINK_PATH, toLinked } from "./account.ts";
import type { People } from "./people.ts";
import { toSignIn } from "./sign-in-page.ts";
import { noteKept } from "./token-form.ts";

const COOKIE = "openid.";
const ATTEMPT_MS = DAY;
/** Of all unfinished attempts in one browser. Proxies refuse a Cookie header of 8 KB. */
const MAX_ATTEMPT_CHARACTERS = 4000;

interface Parts {
  openid: OpenIdProvider;
  members: Members;
  accounts: Accounts;
  people: People;
  logger: Logger;
}

/**
 * The trip to an OpenID provider and back. Each attempt has a cookie of its own, named by its `state`, which
 * holds its secret and the page that the person came for, so tabs do not disturb each other. Whatever goes wrong
 * ends in a redirect to the sign-in page, which can be reloaded and still knows that page.
 */
export class OpenIdSignIn {
  constructor(private readonly parts: Parts) {}

  async start(visit: Visit): Promise<Response> {
    const form = await visit.readForm();
    const next = ownPage(form.get("next"));
    const attempt = { secret: randomToken(32), state: randomToken() };
    const provider = await this.parts.openid.provider();
    try {
      const url = await provider.signInUrl(attempt, { anew: form.has("anew") });
      remember(visit, attempt.state, attempt.secret + next);
      return visit.redirect(url);
    } catch (error) {
      return this.#failed(visit, next, error);
    }
  }

  async finish(visit: Visit): Promise<Response> {
    const { search, searchParams } = visit.event.url;
    const state = searchParams.get("state") ?? "";
    const [, secret, wanted] = visit.cookie(COOKIE + state)?.match(/^([\w-]+)(\/.*)$/) ?? [];
    const next = ownPage(wanted);
    if (!secret) return toSignIn(visit, next, "stale");
    visit.setCookie(COOKIE + state, "", 0);
    try {
      const signedIn = await (await this.parts.openid.provider()).finish({ secret, state }, search);
      return await this.#admit(visit, next, signedIn);
    } catch (error) {
      return error instanceof HostUnavailable
        ? toSignIn(visit, next, "appDown")
        : this.#failed(visit, next, error);
    }
  }

  async #admit(visit: Visit, next: string, { claims, appSecret }: SignedIn): Promise<Response> {
    const { openid, members, accounts, people, logger } = this.parts;
    // Where the provider is the app, the app says whose token this is, and no claim is mapped.
    const identity = appSecret && (await accounts.identify(appSecret.token));
    if (identity === "nameless") return toSignIn(visit, next, "appDown");
    if (typeof identity === "string") {
      logger.warn(
        {},
        "source.api does not accept the OpenID provider's token; see auth.openid.scopes and isApp",
      );
      return toSignIn(visit, next, "refused");
    }
    // Someone who is signed in has come to link their account, and the provider's session may be another's.
    const linker = identity && (await people.at(visit));
    if (linker && linker.subject !== identity.subject)
      return visit.goTo(LINK_PATH, { news: "otherAccount", next });
    const subject = identity ? identity.subject : await openid.mapSubject(claims);
    const member = subject && (await (identity ? members.ownerOf(identity) : members.find(subject)));
    if (!subject || !member) {
      const trouble =
        !identity && claims.email && isUnverified(openid.claim, claims) ? "unverified" : "noAccess";
      logger.info({ sub: claims.sub, subject, trouble }, "an OpenID account does not map to a member");
      return toSignIn(visit, next, trouble);
    }
    const name = [claims.name, claims.preferred_username, claims.email].find(
      (one) => typeof one === "string",
    );
    if (identity && appSecret) {
      if (linker) {
        accounts.link(identity, member, appSecret);
        return toLinked(visit, next);
      }
      if (!(await accounts.linkUnlessWorking(identity, member, appSecret))) noteKept(visit);
    }
    people.signIn(visit, subject, member, identity?.name ?? name);
    return visit.goTo(next);
  }

  async #failed(visit: Visit, next: string, error: unknown): Promise<Response> {
    const { kind, reason } = (await this.parts.openid.provider()).explain(error);
    this.parts.logger[kind === "cancelled" ? "info" : "warn"]({ reason }, "an OpenID sign-in failed");
    return toSignIn(visit, next, kind);
  }
}

/** Makes room by forgetting the oldest attempts, whose cookies a browser sends first. */
function remember(visit: Visit, state: string, value: string): void {
  const sizeOf = (text = ""): number => 100 + encodeURIComponent(text).length;
  let size = sizeOf(value);
  for (const name of visit.cookieNames(COOKIE).reverse()) {
    size += sizeOf(visit.cookie(name));
    if (size > MAX_ATTEMPT_CHARACTERS) visit.setCookie(name, "", 0);
  }
  visit.setCookie(COOKIE + state, value, ATTEMPT_MS);
}
