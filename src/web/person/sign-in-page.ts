import type { Auth, OpenIdProvider } from "../../auth/auth.ts";
import { destinationOf } from "../../auth/oauth/clients/redirects.ts";
import type { Authorization } from "../../auth/oauth/server.ts";
import type { Core } from "../../core.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { card, notice, type Tone } from "../page/layout.ts";
import { CONSENT_PATH, requestIn, SIGN_IN_PATH } from "../page/paths.ts";
import { ASK_OPERATOR, notAnswering } from "../page/problem.ts";
import type { Visit } from "../page/visit.ts";
import type { People } from "./people.ts";
import { TOO_MANY_TRIES, tokenFields } from "./token-form.ts";

/** What the page can have to say, in terms of the app's name and the provider's. A URL names one by its key. */
const NEWS = {
  signedOut: [200, () => "You are signed out. Your connections go on working. To end one, sign in again."],
  notSaved: [200, () => "Nothing was changed, because you were signed out. Sign in and try again."],
  wrongCode: [400, () => "That code is wrong, has been used or has expired. Check it, or ask for a new one."],
  limited: [429, () => TOO_MANY_TRIES],
  noAccess: [403, (app) => `That account has no access to ${app}. ${ASK_OPERATOR}`],
  appDown: [503, (app) => notAnswering(app)],
  stale: [400, () => "That sign-in took too long or began in another browser. Start again."],
  cancelled: [200, (_, provider) => `The sign-in was cancelled at ${provider}, or it did not let you in.`],
  down: [503, (_, provider) => notAnswering(provider)],
  refused: [400, (_, provider) => `${provider} did not accept this server's request. ${ASK_OPERATOR}`],
  unverified: [
    403,
    (_, provider) => `${provider} has not verified your email address. Do that there, then try again.`,
  ],
} satisfies Record<string, [status: number, (app: string, provider?: string) => string]>;

export type SignInNews = keyof typeof NEWS;

export function isSignInNews(text: string | null): text is SignInNews {
  return text !== null && Object.hasOwn(NEWS, text);
}

/** Sends the browser to the sign-in page, at an address that can be reloaded. */
export function toSignIn(visit: Visit, next: string, news: SignInNews): Response {
  return visit.goTo(SIGN_IN_PATH, { news, next });
}

/** What a form held when it was turned down. */
interface Typed {
  code?: string;
  user?: string;
}

/** The page that offers each way of signing in. `next` is the path of the page that the person came for. */
export class SignInPage {
  constructor(
    private readonly core: Pick<Core, "settings" | "api">,
    private readonly auth: Pick<Auth, "openid" | "server">,
    private readonly people: People,
  ) {}

  /** For someone who is not signed in. */
  async ask(visit: Visit, next: string, news?: SignInNews): Promise<Response> {
    const hostPage = this.people.host?.url?.(visit.url(next));
    if (hostPage) return visit.redirect(hostPage);
    return news ? this.tell(visit, next, news) : this.#show(visit, next, 200, undefined, {});
  }

  tell(visit: Visit, next: string, news: SignInNews, typed: Typed = {}): Promise<Response> {
    const [status, words] = NEWS[news];
    const tone: Tone = status === 200 ? "muted" : "bad";
    const text = words(this.core.settings.name, this.auth.openid?.label);
    return this.#show(visit, next, status, notice(tone, text), typed, status === 403);
  }

  refuse(visit: Visit, next: string, problem: string, typed: Typed): Promise<Response> {
    return this.#show(visit, next, 400, notice("bad", problem), typed);
  }

  async #show(
    visit: Visit,
    next: string,
    status: number,
    news: Content,
    typed: Typed,
    wasWrongAccount = false,
  ): Promise<Response> {
    const { settings, api } = this.core;
    const { openid } = this.auth;
    const request = await this.#requestFor(next);
    const purpose = request
      ? html`Sign in to connect <strong><bdi>${request.clientName}</bdi></strong> to ${settings.name}.`
      : `Sign in to see what is connected to ${settings.name} as you.`;

    const ways: Content[] = [];
    const button = (text: string): Html =>
      html`<button class="${ways.length === 0 && "primary"}">${text}</button>`;
    if (openid)
      ways.push(
        wasWrongAccount
          ? otherAccountForm(visit, openid, next)
          : visit.form("/sign-in/openid", { next }, button(`Sign in with ${openid.label}`)),
      );
    if (api?.needsToken) {
      const autofocus = ways.length === 0 && typed.code === undefined;
      const fields = tokenFields(settings.name, api, { user: typed.user, autofocus });
      ways.push(visit.form("/sign-in/token", { next }, [fields, button("Sign in with token")]));
    }
    const codeField = html`<div class="stack tight">
        <label for="code">Sign-in code</label>
        <input type="text" id="code" name="code" value="${typed.code}" required aria-describedby="code-hint"
          ${(ways.length === 0 || typed.code !== undefined) && "autofocus"}
          autocomplete="one-time-code" autocapitalize="characters" spellcheck="false" placeholder="XXXXX-XXXXX-XXXXX-XXXXX">
        <p class="muted" id="code-hint">Whoever runs this server can send you one.</p>
      </div>`;
    ways.push(visit.form(SIGN_IN_PATH, { next }, [codeField, button("Continue")]));

    const body = html`<h1>Sign in</h1><p>${purpose}</p>${news}
      ${ways.map((way, i) => [i > 0 && html`<p class="divider muted">or</p>`, way])}`;
    return visit.show({
      status,
      title: "Sign in",
      body: [card(body), request && cancelForm(visit, request)],
    });
  }

  // If the request has gone bad, the consent page says so once they are in.
  async #requestFor(next: string): Promise<Authorization | undefined> {
    const query = requestIn(next);
    const server = query === undefined ? undefined : await this.auth.server?.();
    return server?.authorize(query ?? "").catch(() => undefined);
  }
}

/** The provider is told to ask who they are. Some, such as Gitea, ignore that, and send back whoever is signed in there. */
export function otherAccountForm(visit: Visit, { label, isApp, issuer }: OpenIdProvider, next: string): Html {
  const there = isApp
    ? html`<a href="${issuer}" target="_blank" rel="noreferrer">open ${label}</a>`
    : `open ${label}`;
  const content = html`<p>${label} may send the same account again without asking. So first ${there} and sign out
      there. Then come back to this page.</p>
    <button class="primary">Use another ${label} account</button>`;
  return visit.form("/sign-in/openid", { next, anew: "yes" }, content);
}

/** Declines the client's request. The button names where that leads, since anyone can register a client. */
export function cancelForm(
  visit: Visit,
  { query, returnsTo }: Pick<Authorization, "query" | "returnsTo">,
): Html {
  const button = html`<button class="link">Cancel and return to ${destinationOf(returnsTo)}</button>`;
  return visit.form(CONSENT_PATH, { request: query, decision: "deny" }, button);
}
