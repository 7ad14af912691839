import type { Auth } from "../../auth/auth.ts";
import type { Connection } from "../../auth/connections.ts";
import { destinationOf, isLoopback, isWeb, staysOnDevice } from "../../auth/oauth/clients/redirects.ts";
import { BadAuthorization, OAuthError, PublisherBlocks } from "../../auth/oauth/errors.ts";
import { consentsOf } from "../../auth/oauth/grants.ts";
import type { Authorization } from "../../auth/oauth/server.ts";
import type { Core } from "../../core.ts";
import { portClash } from "../home.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { card, notice, relativeTime } from "../page/layout.ts";
import { CONNECTIONS_PATH, CONSENT_PATH, consentPage } from "../page/paths.ts";
import { ASK_OPERATOR, notAnswering, Problem, problemPage } from "../page/problem.ts";
import type { Visit } from "../page/visit.ts";
import type { AccountPage } from "./account.ts";
import { type People, type SignedInPerson, whoCorner } from "./people.ts";
import {
  choicesOf,
  isEmpty,
  NOTHING_TICKED,
  type OfferParts,
  rightsFields,
  rightsIn,
  toolOfferFor,
} from "./rights-form.ts";
import { cancelForm, type SignInPage } from "./sign-in-page.ts";
import { keptNotice } from "./token-form.ts";

const CANNOT_CONNECT = "This app cannot be connected";
const CONNECT_AGAIN =
  "Go back to the app and connect again. If you end up here again, remove this server from the app and add it afresh.";

interface Parts {
  core: OfferParts & Pick<Core, "settings" | "connections" | "members" | "clock">;
  server: NonNullable<Auth["server"]>;
  people: People;
  signIn: SignInPage;
  /** Where the app needs each person's token. */
  account: AccountPage | undefined;
}

/** The authorization endpoint as a person meets it: sign in, link an account, choose. Consent is asked every time. */
export class ConsentPage {
  constructor(private readonly parts: Parts) {}

  show(visit: Visit): Promise<Response> {
    return this.#answer(visit, visit.query.toString());
  }

  async decide(visit: Visit): Promise<Response> {
    const form = await visit.readForm();
    return this.#answer(visit, new URLSearchParams(form.get("request") ?? "").toString(), form);
  }

  async #answer(visit: Visit, query: string, form?: URLSearchParams): Promise<Response> {
    const { server, people, signIn, account } = this.parts;
    const request = await (await server()).authorize(query).catch(explain);
    const decision = form?.get("decision");
    if (decision === "deny") return request.deny();
    const person = await people.at(visit);
    if (request instanceof BadAuthorization) return person ? request.deny() : showBad(visit, request);
    if (!person) return signIn.ask(visit, consentPage(query));
    if (!(await this.parts.core.members.confirm(person))) return this.#nothingToGive(visit, request, person);
    if (!form && account && !account.isLinked(person))
      return account.ask(visit, person, consentPage(query), this.#waysPastLinking(visit, request));
    return this.#choose(visit, request, person, decision === "allow" ? form : undefined);
  }

  async #choose(
    visit: Visit,
    request: Authorization,
    person: SignedInPerson,
    form?: URLSearchParams,
  ): Promise<Response> {
    const { core, people, signIn } = this.parts;
    const offer = await toolOfferFor(core, person);
    if (!people.isStillSignedIn(visit, person)) return signIn.ask(visit, consentPage(request.query));
    const earlier = consentsOf(core.connections, person);
    const own = earlier.findLast(({ clientId }) => clientId === request.clientId);
    const choices = choicesOf(offer, own, core.catalog);
    if (choices.length === 0) return this.#nothingToGive(visit, request, person);
    const namesakes = earlier.filter(
      ({ clientId, label }) => clientId !== request.clientId && label === request.clientName,
    );

    const isSamePerson = form?.get("subject") === person.subject;
    const chosen = form && isSamePerson ? rightsIn(form, choices) : undefined;
    const toEnd = namesakes.filter(({ id }) => form?.getAll("end").includes(id));
    if (chosen && !isEmpty(chosen)) return request.allow(person, chosen, toEnd);

    const problem =
      form && (isSamePerson ? NOTHING_TICKED : "You are now signed in as someone else. Choose again.");
    const ticked = chosen ?? { tools: own?.tools ?? null, acts: [], asks: [] };
    const client = html`<bdi>${request.clientName}</bdi>`;
    const replaces =
      own &&
      html`You connected ${client} ${this.#when(own.createdAt)}. What you choose here replaces what it may do, on every
        device where you use it. A watch that needs something you untick will end.`;
    const fields = html`${problem && notice("bad", problem)}
      ${replaces && notice("muted", replaces)}
      ${rightsFields(core.settings.name, choices, ticked, own)}
      ${namesakes.length > 0 && this.#namesakeFields(namesakes)}
      <p class="muted">You can change or end this at any time under
        <a href="${visit.url(CONNECTIONS_PATH)}">your connections</a>.</p>
      <div class="actions">
        <button class="primary" name="decision" value="allow">Allow</button>
        <button name="decision" value="deny">Cancel</button>
      </div>`;
    return this.#page(visit, request, person, problem ? 400 : 200, fields);
  }

  /** A client that has registered anew looks just like a second install of it, so only the person can tell. */
  #namesakeFields(namesakes: Connection[]): Html {
    const box = ({ id, createdAt, lastUsedAt }: Connection): Html => html`<label class="choice">
      <input type="checkbox" name="end" value="${id}">
      <span>End the one connected ${this.#when(createdAt)}
        <span class="muted">(${lastUsedAt === null ? "never used" : ["last used ", this.#when(lastUsedAt)]})</span></span>
    </label>`;
    return html`<fieldset><legend>Something else is connected under this name
        <span class="muted">End it if this replaces it. Leave it if it is another device of yours.</span></legend>
      ${namesakes.map(box)}</fieldset>`;
  }

  /** Where some events need no token, someone who cannot get one may still have those. */
  #waysPastLinking(visit: Visit, request: Authorization): Content {
    const canSkip = [...this.parts.core.catalog.events.values()].some(({ confirmedBy }) => !confirmedBy);
    const skip = html`<button class="link">Skip for now, and get only what needs no token</button>`;
    return [
      canSkip && visit.form(CONSENT_PATH, { request: request.query, decision: "skip" }, skip),
      cancelForm(visit, request),
    ];
  }

  #nothingToGive(visit: Visit, request: Authorization, person: SignedInPerson): Response {
    const problem = `Your account has access to nothing in ${this.parts.core.settings.name}. ${ASK_OPERATOR}`;
    const fields = [notice("bad", problem), html`<button name="decision" value="deny">Cancel</button>`];
    return this.#page(visit, request, person, 403, fields);
  }

  #page(
    visit: Visit,
    request: Authorization,
    person: SignedInPerson,
    status: number,
    fields: Content,
  ): Response {
    const { name, publicUrl } = this.parts.core.settings;
    return visit.show({
      status,
      title: `Connect ${request.clientName}`,
      corner: whoCorner(visit, person, consentPage(request.query)),
      body: card(html`<h1>Connect <bdi>${request.clientName}</bdi> to ${name}?</h1>
        ${keptNotice(visit)}
        ${provenance(request, new URL(publicUrl))}
        ${visit.form(CONSENT_PATH, { request: request.query, subject: person.subject }, fields)}`),
    });
  }

  #when(at: number): Html {
    return relativeTime(at, this.parts.core.clock.now());
  }
}

function provenance({ publisher, returnsTo }: Authorization, ours: URL): Content {
  const name = publisher
    ? html`Its name comes from <strong>${publisher}</strong>.`
    : "It chose that name itself.";
  const advice =
    "That is a program on this device, and any program can use any name. Allow it only if you just started it.";
  const isOurPort =
    isWeb(returnsTo) && isLoopback(returnsTo) && isLoopback(ours) && returnsTo.port === ours.port;
  return [
    html`<p>${name} You will be sent back to <strong>${destinationOf(returnsTo)}</strong>.</p>`,
    staysOnDevice(returnsTo) && notice("warn", isOurPort ? portClash(ours.port) : advice),
  ];
}

// It does not redirect: anyone can register an address, so our links could then lead anywhere (RFC 9700, section 4.11.2).
function showBad(visit: Visit, request: BadAuthorization): Response {
  const problem = new Problem(400, CANNOT_CONNECT, CONNECT_AGAIN, request.message);
  return visit.show(problemPage(problem, cancelForm(visit, request)));
}

function explain(error: unknown): BadAuthorization {
  if (error instanceof BadAuthorization) return error;
  if (!(error instanceof OAuthError)) throw error;
  const detail = `${error.code}: ${error.message}`;
  if (error instanceof PublisherBlocks) {
    const advice = `${error.publisher} refuses to tell this server about the app, so trying again is unlikely to help. Whoever runs this server can have apps register themselves instead. Then remove this server from the app, and add it afresh.`;
    throw new Problem(error.status, CANNOT_CONNECT, advice, `${detail}. Set auth.clientDocuments to false.`);
  }
  const advice = error.status >= 500 ? notAnswering("The app's own site") : CONNECT_AGAIN;
  throw new Problem(error.status, CANNOT_CONNECT, advice, detail);
}
