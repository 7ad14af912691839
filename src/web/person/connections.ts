// /connections, and what a person can do there. Someone who has lost membership can still see and end theirs.
import type { Approvals } from "../../auth/approvals.ts";
import type { Connection, Connections } from "../../auth/connections.ts";
import type { Settings } from "../../config/settings.ts";
import type { Followers } from "../../feed/followers.ts";
import type { Subscriptions } from "../../webhooks/subscriptions/subscriptions.ts";
import { howToConnect } from "../home.ts";
import { type Content, html } from "../page/html.ts";
import { card, notice } from "../page/layout.ts";
import { PATHS, withQuery } from "../page/paths.ts";
import { ASK_OPERATOR, Problem } from "../page/problem.ts";
import { type AccountParts, accountCard } from "./account.ts";
import { approvalsSection } from "./approvals.ts";
import { type CardParts, ConnectionCard, distinctName, isOurs, nameOf } from "./connection-card.ts";
import { type Choice, choicesOf, noMoreThan, type OfferParts, toolOfferFor } from "./offer.ts";
import type { Answer } from "./page-visit.ts";
import { keptNotice, type SignedInVisit, whoCorner } from "./people.ts";
import { isEmpty, NOTHING_TICKED, rightsFields, rightsIn } from "./rights-form.ts";
import { type SignInParts, signedIn } from "./sign-in-page.ts";

const CAN_RETURN =
  "It does not sign in through this page, so it can connect again by itself. To stop it for good, also remove it where you signed it in.";

interface Parts extends SignInParts, AccountParts, CardParts, OfferParts {
  settings: Settings;
  connections: Connections;
  approvals: Approvals;
  subscriptions: Subscriptions;
  followers: Followers;
}

/** A visit about one of the person's live connections. `name` tells it from their others. */
type ConnectionVisit = SignedInVisit & { connection: Connection; name: string };

export async function showConnections(parts: Parts, visit: SignedInVisit): Promise<Response> {
  const { people, approvals, settings } = parts;
  const { person, fields } = visit;
  const account = parts.tokenApi && (await accountCard(parts, visit));
  const isLinked = account && people.accountOf(person)?.state === "linked";
  const all = people.connectionsOf(person);
  const cardOf = (one: Connection): ConnectionCard => new ConnectionCard(parts, visit, one);
  const live = all.filter(({ revokedAt }) => revokedAt === null).reverse();
  const cards = live.map((one) => cardOf(one).render(distinctName(one.id, all)));
  const body = html`<h1>Your connections</h1>
    ${!person.member && notice("bad", `Your account has no access to ${settings.name} now. Your assistants are sent nothing, and cannot read or change anything. ${ASK_OPERATOR}`)}
    ${keptNotice(visit)}
    ${isLinked && fields.get("done") === "linked" && notice("good", "Your token is linked.")}
    ${endedNotice(all, fields.get("ended"))}
    ${!isLinked && account}
    ${approvalsSection(approvals, visit, all)}
    ${live.length === 0 ? card([html`<p>Nothing is connected.</p>`, howToConnect(settings)]) : cards}
    ${isLinked && account}
    ${all.toReversed().map((one) => cardOf(one).renderEnded())}`;
  return visit.show({ title: "Your connections", wide: true, corner: whoCorner(visit), body });
}

/** Asks first, and takes the answer. */
export const endConnection = aboutConnection(({ connections }, visit) => {
  const { connection } = visit;
  if (visit.isForm) {
    connections.revoke(connection.id);
    return visit.goTo(PATHS.connections, { ended: connection.id });
  }
  const consequence = isOurs(connection)
    ? "Everything that it watches stops at once, and it can no longer read or change anything. This cannot be undone: to use it again, you connect it anew."
    : `Everything that it watches stops at once. ${CAN_RETURN}`;
  const form = html`<p>${consequence}</p>
    <div class="actions"><button class="danger">End connection</button>${backLink(visit, "Keep it")}</div>`;
  return dialog(visit, PATHS.end, html`End the connection to <bdi>${visit.name}</bdi>?`, form);
});

/** Shows the form, and takes it. */
export const changeRights = aboutConnection(async (parts, visit) => {
  const { connection } = visit;
  const choices = await choicesFor(parts, visit);
  const ticked = visit.isForm ? rightsIn(visit.fields, choices) : undefined;
  if (ticked && !isEmpty(ticked)) {
    parts.connections.setRights(connection.id, ticked);
    return toCard(visit, { done: "saved" });
  }
  const form = html`${ticked && notice("bad", NOTHING_TICKED)}
    <p>A watch that needs something you untick will end.
      ${connection.kind === "key" ? "What you take from a key cannot be given back." : "Your assistant may have to refresh its tools to notice a new one."}</p>
    ${rightsFields(visit.product, choices, ticked ?? connection)}
    <div class="actions"><button class="primary">Save</button>${backLink(visit, "Cancel")}</div>`;
  return dialog(visit, PATHS.change, html`What may <bdi>${visit.name}</bdi> do?`, form, ticked && 400);
});

export const stopWatch = aboutConnection((parts, visit) => {
  const { store, subscriptions, watchList, followers } = parts;
  const watch = visit.fields.get("watch") ?? "";
  const subscription = subscriptions.live(watch);
  store.transaction(() => {
    if (subscription?.connectionId === visit.connection.id) {
      watchList.stopWebhook(subscription);
      subscriptions.stop(subscription);
    } else if (isListed(parts, visit.connection, watch)) watchList.stop(watch);
  });
  followers.nudge();
  return toCard(visit, { done: "stopped", watch });
});

export const allowWatch = aboutConnection((parts, visit) => {
  const watch = visit.fields.get("watch") ?? "";
  if (isListed(parts, visit.connection, watch)) parts.watchList.allowAgain(watch);
  return toCard(visit, { done: "allowed", watch });
});

/** Guards a page whose `connection` field must name a live connection of the signed-in person. */
function aboutConnection(answer: Answer<Parts, ConnectionVisit>): Answer<Parts> {
  return signedIn((parts: Parts, visit) => {
    const all = parts.people.connectionsOf(visit.person);
    const connection = all.find(({ id }) => id === visit.fields.get("connection"));
    if (!connection) throw new Problem(404, "You have no such connection", "Go back and reload the list.");
    if (connection.revokedAt !== null) return visit.goTo(PATHS.connections, { ended: connection.id });
    return answer(parts, Object.assign(visit, { connection, name: distinctName(connection.id, all) }));
  });
}

async function choicesFor(parts: Parts, { person, connection, product }: ConnectionVisit): Promise<Choice[]> {
  if (!isOurs(connection) || !(await parts.members.confirm(person)))
    throw new Problem(403, "This connection cannot be changed here", "You can still end it.");
  const offer = await toolOfferFor(parts, person);
  // Read again, in case another form has narrowed it while the host was asked.
  const current = parts.connections.find(connection.id) ?? connection;
  if (offer.lacksUpstream && (current.tools === null || current.acts === "all"))
    throw new Problem(
      503,
      "This connection cannot be changed right now",
      `It has all your tools, and would lose those that ${product} is not listing. Check your linked token, or try again later. You can still end it.`,
    );
  const choices = choicesOf(offer, current, parts.catalog);
  // A key can only be narrowed. The operator set its bounds, and may have given it to someone else's script.
  return connection.kind === "key" ? noMoreThan(current, choices) : choices;
}

function isListed({ watchList }: Parts, connection: Connection, watch: string): boolean {
  return watchList.ofConnection(connection.id).some(({ id }) => id === watch);
}

function dialog(
  visit: ConnectionVisit,
  path: string,
  question: Content,
  fields: Content,
  status = 200,
): Response {
  const body = card(
    html`<h1>${question}</h1>${visit.form(path, { connection: visit.connection.id }, fields)}`,
  );
  return visit.show({ status, title: visit.name, corner: whoCorner(visit), body });
}

/** Says that no more events will be sent only if that is true now, since the page can be reloaded much later. */
function endedNotice(all: Connection[], id: string | null): Content {
  const ended = all.find((one) => one.id === id && one.revokedAt !== null);
  if (!ended) return undefined;
  const lead = html`<bdi>${nameOf(ended)}</bdi> was disconnected.`;
  if (all.some((one) => one.revokedAt === null && nameOf(one) === nameOf(ended)))
    return notice("warn", html`${lead} Another connection has the same name, and goes on.`);
  return isOurs(ended)
    ? notice("good", html`${lead} No more events will be sent to it.`)
    : notice("warn", html`${lead} ${CAN_RETURN}`);
}

function backLink(visit: ConnectionVisit, text: string): Content {
  return html`<a class="button" href="${visit.url(PATHS.connections)}">${text}</a>`;
}

/** Back to the connection that was changed, whose card says what was done. */
function toCard(visit: ConnectionVisit, news: Record<string, string>): Response {
  const { id } = visit.connection;
  return visit.goTo(`${withQuery(PATHS.connections, { connection: id, ...news })}#${encodeURIComponent(id)}`);
}
