import type { Auth } from "../auth/auth.ts";
import { OAUTH_PATHS } from "../auth/oauth/metadata.ts";
import type { Core } from "../core.ts";
import { MINUTE } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { randomToken } from "../runtime/tokens.ts";
import { type Content, html } from "./html.ts";
import { card, notice } from "./layout.ts";
import type { People } from "./people.ts";
import type { Visit } from "./visit.ts";

const OPENID_COOKIE = "openid";
const OPENID_MS = 30 * MINUTE;

const WRONG_CODE = "That code is wrong, has been used or has expired. Check it, or ask for a new one.";

/** The sign-in page and its forms. `next` is the path of the page that the person came for. */
export class SignInPage {
  constructor(
    private readonly core: Core,
    private readonly auth: Auth,
    private readonly people: People,
  ) {}

  /** For someone who is not signed in. */
  ask(visit: Visit, next: string, purpose: Content): Response {
    const hostPage = this.people.host?.url?.(visit.url(next));
    return hostPage ? visit.redirect(hostPage) : this.#show(visit, next, html`<p>${purpose}</p>`);
  }

  async withCode(visit: Visit): Promise<Response> {
    const form = await visit.readForm();
    const next = ownPage(form.get("next"));
    const code = form.get("code") ?? "";
    const invite = this.auth.invites.check(code, visit.browser);
    if (invite === "limited")
      return this.#refuse(visit, next, 429, "Too many wrong codes. Wait a minute, then try again.");
    if (invite === "wrong") return this.#refuse(visit, next, 400, WRONG_CODE);
    // The code is used up last, so that it survives a host that cannot answer.
    const member = await this.core.members.confirm(invite);
    if (!member) return this.#noAccess(visit, next);
    if (!this.auth.invites.spend(code)) return this.#refuse(visit, next, 400, WRONG_CODE);
    this.people.signIn(visit, invite.subject, member);
    return visit.redirect(visit.url(next));
  }

  async startOpenId(visit: Visit, openid: NonNullable<Auth["openid"]>): Promise<Response> {
    const next = ownPage((await visit.readForm()).get("next"));
    const secret = randomToken(32);
    try {
      const url = (await openid.provider()).signInUrl(secret);
      visit.setCookie(OPENID_COOKIE, secret + next, OPENID_MS);
      return visit.redirect(url);
    } catch (error) {
      return this.#openIdFailed(visit, next, openid.label, error);
    }
  }

  async finishOpenId(visit: Visit, openid: NonNullable<Auth["openid"]>): Promise<Response> {
    const [, secret, wanted] = visit.cookie(OPENID_COOKIE)?.match(/^([\w-]+)(\/.*)$/) ?? [];
    const next = ownPage(wanted);
    if (!secret) {
      return this.#refuse(
        visit,
        next,
        400,
        "That sign-in took too long or began in another browser. Start again.",
      );
    }
    visit.setCookie(OPENID_COOKIE, "", 0);

    let claims: Record<string, unknown>;
    try {
      claims = await (await openid.provider()).claims(secret, visit.event.url.search);
    } catch (error) {
      return this.#openIdFailed(visit, next, openid.label, error);
    }
    const subject = await openid.mapSubject(claims);
    const member = subject && (await this.core.members.find(subject));
    if (!subject || !member) {
      this.core.logger.info({ sub: claims.sub, subject }, "an OpenID account does not map to a member");
      return this.#noAccess(visit, next);
    }
    this.people.signIn(visit, subject, member);
    return visit.redirect(visit.url(next));
  }

  async signOut(visit: Visit): Promise<Response> {
    const next = ownPage((await visit.readForm()).get("next"));
    this.people.signOut(visit);
    return visit.redirect(visit.url(next));
  }

  #openIdFailed(visit: Visit, next: string, label: string, error: unknown): Response {
    // openid-client's messages are general. The provider's own answer is in these fields.
    const { error: code, status, cause } = error as { error?: string; status?: number; cause?: unknown };
    const reason =
      code ?? (status === 401 ? "invalid_client" : cause instanceof Error ? cause.message : status);
    this.core.logger.warn({ error: messageOf(error), reason }, "an OpenID sign-in failed");
    const advice = "Try again. If it keeps happening, tell whoever runs this server.";
    return this.#refuse(visit, next, 400, `${label} did not sign you in. ${advice}`);
  }

  #noAccess(visit: Visit, next: string): Response {
    const problem = `That account has no access to ${this.core.settings.name}. Ask whoever runs this server.`;
    return this.#refuse(visit, next, 403, problem);
  }

  #refuse(visit: Visit, next: string, status: number, problem: string): Response {
    return this.#show(visit, next, notice("bad", problem), status);
  }

  #show(visit: Visit, next: string, lead: Content, status = 200): Response {
    const { openid } = this.auth;
    const throughProvider =
      openid &&
      html`${visit.form("/sign-in/openid", { next }, html`<button class="primary">Sign in with ${openid.label}</button>`)}
        <p class="divider muted">or</p>`;
    const codeFields = html`<div class="stack tight">
        <label for="code">Sign-in code</label>
        <input type="text" id="code" name="code" required ${!openid && "autofocus"} aria-describedby="hint"
          autocomplete="one-time-code" autocapitalize="characters" spellcheck="false" placeholder="XXXXX-XXXXX-XXXXX-XXXXX">
        <p class="muted" id="hint">Whoever runs this server can make you one with <code>wakeline invite</code>.</p>
      </div>
      <button class="${!openid && "primary"}">Continue</button>`;
    const body = html`<h1>Sign in</h1>${lead}${throughProvider}${visit.form("/sign-in", { next }, codeFields)}`;
    return visit.show({ status, title: "Sign in", body: card(body) });
  }
}

/** Sign-in leads only to our own two pages, whatever a form says. */
function ownPage(path: string | null | undefined): string {
  const consent = `${OAUTH_PATHS.authorization}?`;
  return path?.startsWith(consent)
    ? consent + new URLSearchParams(path.slice(consent.length))
    : "/connections";
}
