import type { Connection } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import { howToConnect } from "../home.ts";
import { type Content, html } from "../page/html.ts";
import { card, notice } from "../page/layout.ts";
import { CONNECTIONS_PATH, withQuery } from "../page/paths.ts";
import { ASK_OPERATOR, Problem } from "../page/problem.ts";
import type { Visit } from "../page/visit.ts";
import type { AccountPage } from "./account.ts";
import type { ApprovalsSection } from "./approvals.ts";
import {
  type CardParts,
  ConnectionCard,
  distinctName,
  END_PATH,
  isOurs,
  nameOf,
  RIGHTS_PATH,
} from "./connection-card.ts";
import { type People, type SignedInPerson, whoCorner } from "./people.ts";
import {
  type Choice,
  choicesOf,
  isEmpty,
  NOTHING_TICKED,
  noMoreThan,
  type OfferParts,
  rightsFields,
  rightsIn,
  toolOfferFor,
} from "./rights-form.ts";
import type { SignInPage } from "./sign-in-page.ts";
import { keptNotice } from "./token-form.ts";

interface Parts {
  core: CardParts &
    OfferParts &
    Pick<Core, "settings" | "connections" | "members" | "subscriptions" | "followers">;
  people: People;
  signIn: SignInPage;
  approvals: ApprovalsSection;
  /** Where the app needs each person's token. */
  account: AccountPage | undefined;
}

/** A request about one of the signed-in person's live connections. `fields` are its form's, or its query's. */
interface Chosen {
  visit: Visit;
  person: SignedInPerson;
  connection: Connection;
  fields: URLSearchParams;
}

/** A person's own connections. Someone who has lost membership can still see and end them. */
export class ConnectionsPage {
  constructor(private readonly parts: Parts) {}

  async show(visit: Visit): Promise<Response> {
    const { core, people, signIn, account, approvals } = this.parts;
    const person = await people.at(visit);
    if (!person) return signIn.ask(visit, CONNECTIONS_PATH);
    const all = people.connectionsOf(person);
    const live = all.filter(({ revokedAt }) => revokedAt === null);
    const cards = live
      .map((one) => new ConnectionCard(core, visit, one).render(distinctName(one.id, all)))
      .reverse();
    const ended = all.map((one) => new ConnectionCard(core, visit, one).renderEnded()).reverse();
    const accountCard = await account?.card(visit, person);
    const isLinked = account?.isLinked(person);

    return visit.show({
      title: "Your connections",
      wide: true,
      corner: whoCorner(visit, person, CONNECTIONS_PATH),
      body: html`<h1>Your connections</h1>
        ${!person.member && notice("bad", `Your account has no access to ${core.settings.name} now. Your assistants are sent nothing, and cannot read or change anything. ${ASK_OPERATOR}`)}
        ${keptNotice(visit)}
        ${isLinked && visit.query.get("done") === "linked" && notice("good", "Your token is linked.")}
        ${endedNotice(all, visit.query.get("ended"))}
        ${!isLinked && accountCard}
        ${approvals.render(visit, person)}
        ${live.length === 0 ? card([html`<p>Nothing is connected.</p>`, howToConnect(core.settings)]) : cards}
        ${isLinked && accountCard}
        ${ended}`,
    });
  }

  askToEnd(visit: Visit): Promise<Response> {
    return this.#about(visit, async (chosen) => {
      const consequence = isOurs(chosen.connection)
        ? "Everything that it watches stops at once, and it can no longer read or change anything. This cannot be undone: to use it again, you connect it anew."
        : `Everything that it watches stops at once. ${CAN_RETURN}`;
      const fields = html`<p>${consequence}</p>
        <div class="actions"><button class="danger">End connection</button>${backLink(visit, "Keep it")}</div>`;
      return this.#dialog(chosen, END_PATH, (name) => html`End the connection to ${name}?`, fields);
    });
  }

  end(visit: Visit): Promise<Response> {
    return this.#about(visit, async ({ connection }) => {
      this.parts.core.connections.revoke(connection.id);
      return visit.goTo(CONNECTIONS_PATH, { ended: connection.id });
    });
  }

  /** Shows the form, and takes it. */
  changeRights(visit: Visit): Promise<Response> {
    return this.#about(visit, async (chosen) => {
      const { core } = this.parts;
      const { connection, fields } = chosen;
      const choices = await this.#choicesFor(chosen);
      const ticked = visit.event.req.method === "POST" ? rightsIn(fields, choices) : undefined;
      if (ticked && !isEmpty(ticked)) {
        core.connections.setRights(connection.id, ticked);
        return toCard(visit, connection, { done: "saved" });
      }
      const form = html`${ticked && notice("bad", NOTHING_TICKED)}
        <p>A watch that needs something you untick will end.
          ${connection.kind === "key" ? "What you take from a key cannot be given back." : "Your assistant may have to refresh its tools to notice a new one."}</p>
        ${rightsFields(core.settings.name, choices, ticked ?? connection)}
        <div class="actions"><button class="primary">Save</button>${backLink(visit, "Cancel")}</div>`;
      return this.#dialog(chosen, RIGHTS_PATH, (name) => html`What may ${name} do?`, form, ticked && 400);
    });
  }

  stopWatch(visit: Visit): Promise<Response> {
    return this.#about(visit, async ({ connection, fields }) => {
      const { store, subscriptions, watchList, followers } = this.parts.core;
      const id = fields.get("watch") ?? "";
      const subscription = subscriptions.live(id);
      store.transaction(() => {
        if (subscription?.connectionId === connection.id) {
          watchList.stopWebhook(subscription);
          subscriptions.stop(subscription);
        } else if (this.#isListed(connection, id)) watchList.stop(id);
      });
      followers.nudge();
      return toCard(visit, connection, { done: "stopped", watch: id });
    });
  }

  allowWatch(visit: Visit): Promise<Response> {
    return this.#about(visit, async ({ connection, fields }) => {
      const id = fields.get("watch") ?? "";
      if (this.#isListed(connection, id)) this.parts.core.watchList.allowAgain(id);
      return toCard(visit, connection, { done: "allowed", watch: id });
    });
  }

  async #about(visit: Visit, answer: (chosen: Chosen) => Promise<Response>): Promise<Response> {
    const { people, signIn } = this.parts;
    const isForm = visit.event.req.method === "POST";
    const fields = isForm ? await visit.readForm() : visit.query;
    const person = await people.at(visit);
    if (!person) return signIn.ask(visit, CONNECTIONS_PATH, isForm ? "notSaved" : undefined);
    const connection = people.connectionsOf(person).find(({ id }) => id === fields.get("connection"));
    if (!connection) throw new Problem(404, "You have no such connection", "Go back and reload the list.");
    if (connection.revokedAt !== null) return visit.goTo(CONNECTIONS_PATH, { ended: connection.id });
    return answer({ visit, person, connection, fields });
  }

  async #choicesFor({ person, connection }: Chosen): Promise<Choice[]> {
    const { core } = this.parts;
    if (!isOurs(connection) || !(await core.members.confirm(person)))
      throw new Problem(403, "This connection cannot be changed here", "You can still end it.");
    const offer = await toolOfferFor(core, person);
    // The operator set a key's bounds, and may have given it to someone else's script. It is read again, in
    // case another form has narrowed it while the host was asked.
    const current = core.connections.find(connection.id) ?? connection;
    if (offer.lacksUpstream && (current.tools === null || current.acts === "all"))
      throw new Problem(
        503,
        "This connection cannot be changed right now",
        `It has all your tools, and would lose those that ${core.settings.name} is not listing. Check your linked token, or try again later. You can still end it.`,
      );
    const choices = choicesOf(offer, current, core.catalog);
    return connection.kind === "key" ? noMoreThan(current, choices) : choices;
  }

  #isListed({ id: connectionId }: Connection, id: string): boolean {
    return this.parts.core.watchList.ofConnection(connectionId).some((watch) => watch.id === id);
  }

  #dialog(
    { visit, person, connection }: Chosen,
    path: string,
    question: (name: Content) => Content,
    fields: Content,
    status = 200,
  ): Response {
    const name = distinctName(connection.id, this.parts.people.connectionsOf(person));
    const form = visit.form(path, { connection: connection.id }, fields);
    const body = card(html`<h1>${question(html`<bdi>${name}</bdi>`)}</h1>${form}`);
    return visit.show({ status, title: name, corner: whoCorner(visit, person, CONNECTIONS_PATH), body });
  }
}

const CAN_RETURN =
  "It does not sign in through this page, so it can connect again by itself. To stop it for good, also remove it where you signed it in.";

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

function backLink(visit: Visit, text: string): Content {
  return html`<a class="button" href="${visit.url(CONNECTIONS_PATH)}">${text}</a>`;
}

/** Back to the connection that was changed, whose card says what was done. */
function toCard(visit: Visit, { id }: Connection, news: Record<string, string>): Response {
  return visit.goTo(`${withQuery(CONNECTIONS_PATH, { connection: id, ...news })}#${encodeURIComponent(id)}`);
}
