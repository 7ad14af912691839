import type { Account } from "../../auth/accounts/accounts.ts";
import type { Auth } from "../../auth/auth.ts";
import type { Core } from "../../core.ts";
import { belongsTo } from "../../feed/access/members.ts";
import { ifUnanswered } from "../../feed/refusal.ts";
import { counted } from "../../operator/finding.ts";
import type { ApiClient } from "../../source/api/client.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { card, notice, relativeTime } from "../page/layout.ts";
import { CONNECTIONS_PATH, ownPage, requestIn } from "../page/paths.ts";
import { ASK_OPERATOR, notAnswering } from "../page/problem.ts";
import type { Visit } from "../page/visit.ts";
import { type People, type SignedInPerson, whoCorner } from "./people.ts";
import { otherAccountForm, toSignIn } from "./sign-in-page.ts";
import { TOO_MANY_TRIES, tokenFields, tokenIn, wrongToken } from "./token-form.ts";

export const LINK_PATH = "/account/link";
export const UNLINK_PATH = "/account/unlink";

type Refusal = [status: number, problem: string];

/** A signed-in person's token for the app: how it stands, and linking, replacing and removing it. */
export class AccountPage {
  constructor(
    private readonly core: Pick<Core, "settings" | "members" | "accounts" | "clock">,
    private readonly api: ApiClient,
    private readonly auth: Pick<Auth, "openid" | "tokenCheck">,
    private readonly people: People,
  ) {}

  isLinked(person: SignedInPerson): boolean {
    return this.people.accountOf(person)?.state === "linked";
  }

  /** The card on /connections. It asks the app first, since nothing else notices that an unused token has expired. */
  async card(visit: Visit, person: SignedInPerson): Promise<Html> {
    const { settings, clock, accounts } = this.core;
    const isAnswered = !person.member || (await accounts.recheck(person.subject, person.member));
    const account = this.people.accountOf(person);
    const forms = this.#forms(visit, person, CONNECTIONS_PATH);
    const remove = html`<details><summary>Remove the token</summary><div class="stack narrow">
        <p>Your assistants can then no longer read or change anything through it, and the events that need it will
          wait. The token itself stays valid until you delete it in ${settings.name}.</p>
        ${visit.form(UNLINK_PATH, { subject: person.subject }, html`<button class="danger">Remove token</button>`)}
      </div></details>`;
    const standing =
      account?.state === "linked"
        ? html`<p>Linked${account.name && html` as <bdi>${account.name}</bdi>`} ${relativeTime(account.linkedAt, clock.now())}.</p>
          ${!isAnswered && notice("warn", `${settings.name} is not answering, so your token could not be checked. Events that need it wait.`)}
          <details><summary>Replace the token</summary><div class="stack narrow">${forms}</div></details>`
        : html`${notice("warn", `${whatIsWrong(settings.name, account)} Until you link one, your assistants cannot act for you there, and the events that need a token wait, for up to ${counted(settings.retentionDays, "day")}.`)}
          <div class="stack narrow">${forms}</div>`;
    return card(html`<h2>Your ${settings.name} account</h2>${standing}${account && remove}`, "account");
  }

  /** The page at LINK_PATH, for a reload of it, and for a provider that has sent back someone else. */
  async show(visit: Visit): Promise<Response> {
    const next = ownPage(visit.query.get("next"));
    const person = await this.people.at(visit);
    if (!person) return visit.goTo(next);
    const { openid } = this.auth;
    if (!openid || visit.query.get("news") !== "otherAccount")
      return this.ask(visit, person, next, wayBack(visit, next));
    const body = html`<h1>That was another account</h1>
      ${notice("bad", html`This browser is signed in to ${openid.label} as someone other than <bdi>${person.name}</bdi>. Nothing was linked.`)}
      ${otherAccountForm(visit, openid, next)}`;
    return linkPage(visit, person, next, [card(body), wayBack(visit, next)], 403);
  }

  /** A page of its own, which leads on to `next`. `more` stands under it. */
  ask(
    visit: Visit,
    person: SignedInPerson,
    next: string,
    more: Content,
    refusal?: Refusal,
    user?: string,
  ): Response {
    const { name } = this.core.settings;
    const account = this.people.accountOf(person);
    const body = html`<h1>Link your ${name} account</h1>
      <p>${account?.state === "linked" ? "" : whatIsWrong(name, account)} With your token, ${name} itself decides what
        your assistant may see and do.</p>
      ${refusal && notice("bad", refusal[1])}
      ${this.#forms(visit, person, next, user)}`;
    return linkPage(visit, person, next, [card(body), more], refusal?.[0]);
  }

  async link(visit: Visit): Promise<Response> {
    const form = await visit.readForm();
    const next = ownPage(form.get("next"));
    const person = await this.people.at(visit);
    if (!person) return toSignIn(visit, next, "notSaved");
    const typed = tokenIn(form, this.api);
    const appDown: Refusal = [503, notAnswering(this.core.settings.name)];
    const refusal = await this.#tryToken(person, typed).catch(ifUnanswered(appDown));
    return refusal
      ? this.ask(visit, person, next, wayBack(visit, next), refusal, typed.user)
      : toLinked(visit, next);
  }

  async unlink(visit: Visit): Promise<Response> {
    const form = await visit.readForm();
    const person = await this.people.at(visit);
    if (person?.subject !== form.get("subject")) return toSignIn(visit, CONNECTIONS_PATH, "notSaved");
    if (this.people.accountOf(person)) this.core.accounts.unlink(person.subject);
    return visit.goTo(CONNECTIONS_PATH);
  }

  async #tryToken(person: SignedInPerson, typed: ReturnType<typeof tokenIn>): Promise<Refusal | undefined> {
    const { settings, members, accounts } = this.core;
    const member = await members.confirm(person);
    if (!member) return [403, `Your account has no access to ${settings.name}. ${ASK_OPERATOR}`];
    const identity = await this.auth.tokenCheck.identify(typed, { subject: person.subject });
    if (identity === "limited") return [429, TOO_MANY_TRIES];
    if (typeof identity === "string") return [400, wrongToken(settings.name, this.api, identity)];
    const owner = identity.subject === person.subject ? await members.ownerOf(identity) : undefined;
    if (!owner || !belongsTo(person, owner))
      return [400, "That token is someone else's. Use your own, or sign out and sign in with it."];
    accounts.link(identity, owner, { token: typed.token });
  }

  #forms(visit: Visit, person: SignedInPerson, next: string, user?: string): Content {
    const { openid } = this.auth;
    const fields = tokenFields(this.core.settings.name, this.api, {
      user: user ?? this.people.accountOf(person)?.name ?? "",
    });
    const viaApp = openid?.isApp && html`<button class="primary">Link with ${openid.label}</button>`;
    return [
      viaApp && [visit.form("/sign-in/openid", { next }, viaApp), html`<p class="divider muted">or</p>`],
      visit.form(LINK_PATH, { next }, [
        fields,
        html`<button class="${!viaApp && "primary"}">Link token</button>`,
      ]),
    ];
  }
}

export function toLinked(visit: Visit, next: string): Response {
  return requestIn(next) ? visit.goTo(next) : visit.goTo(next, { done: "linked" });
}

function linkPage(visit: Visit, person: SignedInPerson, next: string, body: Content, status?: number) {
  return visit.show({ status, title: "Link your account", corner: whoCorner(visit, person, next), body });
}

function wayBack(visit: Visit, next: string): Html {
  return html`<p class="center"><a href="${visit.url(next)}">Go back</a></p>`;
}

function whatIsWrong(product: string, account: Account | undefined): string {
  if (!account) return "No token of yours is linked.";
  if (account.state === "elsewhere")
    return `Your token was linked when ${product} had another address, so it is not sent to the present one.`;
  return account.state === "refused"
    ? `${product} no longer accepts your token. It may have expired or been deleted there.`
    : "This server can no longer read your token.";
}
