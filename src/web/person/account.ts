// A signed-in person's token for the app: how it stands, and linking, replacing and removing it.

import type { Account, Accounts } from "../../auth/accounts/accounts.ts";
import type { TokenCheck } from "../../auth/accounts/token-check.ts";
import { belongsTo } from "../../feed/access/holder.ts";
import type { Members } from "../../feed/access/members.ts";
import { ifUnanswered } from "../../feed/refusal.ts";
import { counted } from "../../operator/finding.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { card, notice } from "../page/layout.ts";
import { PATHS, requestIn } from "../page/paths.ts";
import { type News, tell, type Ways } from "./news.ts";
import type { PageVisit } from "./page-visit.ts";
import { type People, type SignedInVisit, whoCorner } from "./people.ts";
import { otherAccountForm, toSignIn } from "./sign-in-page.ts";
import { tokenFields, tokenIn } from "./token-form.ts";

export interface AccountParts extends Ways {
  settings: { retentionDays: number };
  people: People;
  members: Members;
  accounts: Accounts;
  tokenCheck: TokenCheck;
}

/** The card on /connections. It asks the app first, since nothing else notices that an unused token has expired. */
export async function accountCard(parts: AccountParts, visit: SignedInVisit): Promise<Html> {
  const { product, person } = visit;
  const isAnswered = !person.member || (await parts.accounts.recheck(person.subject, person.member));
  const account = parts.people.accountOf(person);
  const forms = html`<div class="stack narrow">${linkForms(parts, visit, account)}</div>`;
  const remove = html`<details><summary>Remove the token</summary><div class="stack narrow">
      <p>Your assistants can then no longer read or change anything through it, and the events that need it will
        wait. The token itself stays valid until you delete it in ${product}.</p>
      ${visit.form(PATHS.unlink, { subject: person.subject }, html`<button class="danger">Remove token</button>`)}
    </div></details>`;
  const standing =
    account?.state === "linked"
      ? html`<p>Linked${account.name && html` as <bdi>${account.name}</bdi>`} ${visit.when(account.linkedAt)}.</p>
        ${!isAnswered && notice("warn", `${product} is not answering, so your token could not be checked. Events that need it wait.`)}
        <details><summary>Replace the token</summary>${forms}</details>`
      : html`${notice("warn", `${whatIsWrong(product, account)} Until you link one, your assistants cannot act for you there, and the events that need a token wait, for up to ${counted(parts.settings.retentionDays, "day")}.`)}
        ${forms}`;
  return card(html`<h2>Your ${product} account</h2>${standing}${account && remove}`, "account");
}

/** The page for linking at its own address: after a reload, or when the provider has sent back someone else. */
export function showLink(parts: AccountParts, visit: SignedInVisit): Response {
  const { openid } = parts;
  if (!openid || visit.fields.get("news") !== "otherAccount") return askToLink(parts, visit, wayBack(visit));
  const body = html`<h1>That was another account</h1>
    ${notice("bad", html`This browser is signed in to ${openid.label} as someone other than <bdi>${visit.person.name}</bdi>. Nothing was linked.`)}
    ${otherAccountForm(visit, openid)}`;
  return linkPage(visit, 403, [card(body), wayBack(visit)]);
}

/** `waysOn` stand under the card, for someone who will not link now. */
export function askToLink(parts: AccountParts, visit: SignedInVisit, waysOn: Content, news?: News): Response {
  const { product } = visit;
  const account = parts.people.accountOf(visit.person);
  const [status, problem] = tell(parts, visit, news);
  const body = html`<h1>Link your ${product} account</h1>
    <p>${account?.state !== "linked" && whatIsWrong(product, account)} With your token, ${product} itself decides what
      your assistant may see and do.</p>
    ${problem}
    ${linkForms(parts, visit, account)}`;
  return linkPage(visit, status, [card(body), waysOn]);
}

export async function link(parts: AccountParts, visit: SignedInVisit): Promise<Response> {
  const news = await tryToken(parts, visit).catch(ifUnanswered<News>("appDown"));
  return news ? askToLink(parts, visit, wayBack(visit), news) : toLinked(visit);
}

export function unlink({ people, accounts }: AccountParts, visit: SignedInVisit): Response {
  const { person, fields } = visit;
  // Someone else may have signed in since the page was shown.
  if (person.subject !== fields.get("subject")) return toSignIn(visit, "notSaved");
  if (people.accountOf(person)) accounts.unlink(person.subject);
  return visit.goTo(PATHS.connections);
}

export function toLinked(visit: PageVisit): Response {
  return visit.goTo(visit.next, requestIn(visit.next) ? undefined : { done: "linked" });
}

/** Links the typed token, or says why not. */
async function tryToken(parts: AccountParts, visit: SignedInVisit): Promise<News | undefined> {
  const { tokenApi, members, accounts, tokenCheck } = parts;
  const { person } = visit;
  if (!(await members.confirm(person))) return "lostAccess";
  const typed = tokenIn(visit, tokenApi);
  const identity = await tokenCheck.identify(typed, { subject: person.subject });
  if (typeof identity === "string") return identity;
  const owner = identity.subject === person.subject ? await members.ownerOf(identity) : undefined;
  if (!owner || !belongsTo(person, owner)) return "othersToken";
  accounts.link(identity, owner, { token: typed.token });
}

function linkForms({ tokenApi, openid }: Ways, visit: PageVisit, account: Account | undefined): Content {
  const { next } = visit;
  const fields = tokenApi && tokenFields(visit, tokenApi, { user: account?.name ?? "" });
  const viaApp = openid?.isApp && html`<button class="primary">Link with ${openid.label}</button>`;
  return [
    viaApp && [visit.form(PATHS.openId, { next }, viaApp), html`<p class="divider muted">or</p>`],
    visit.form(
      PATHS.link,
      { next },
      html`${fields}<button class="${!viaApp && "primary"}">Link token</button>`,
    ),
  ];
}

function linkPage(visit: SignedInVisit, status: number, body: Content): Response {
  return visit.show({ status, title: "Link your account", corner: whoCorner(visit), body });
}

function wayBack(visit: PageVisit): Html {
  return html`<p class="center"><a href="${visit.url(visit.next)}">Go back</a></p>`;
}

function whatIsWrong(product: string, account: Account | undefined): string {
  if (!account) return "No token of yours is linked.";
  if (account.state === "elsewhere")
    return `Your token was linked when ${product} had another address, so it is not sent to the present one.`;
  return account.state === "refused"
    ? `${product} no longer accepts your token. It may have expired or been deleted there.`
    : "This server can no longer read your token.";
}
