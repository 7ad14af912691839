// The authorization endpoint as a person meets it: sign in, link an account, choose. Consent is asked every time.
import type { Connection, Connections } from "../../auth/connections.ts";
import { destinationOf, isLoopback, isWeb, staysOnDevice } from "../../auth/oauth/clients/redirects.ts";
import { BadAuthorization, OAuthError, PublisherBlocks } from "../../auth/oauth/errors.ts";
import { consentsOf } from "../../auth/oauth/grants.ts";
import type { Authorization, OAuthServer } from "../../auth/oauth/server.ts";
import { portClash } from "../home.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { card, notice } from "../page/layout.ts";
import { consentPage, PATHS } from "../page/paths.ts";
import { ASK_OPERATOR, notAnswering, Problem, problemPage } from "../page/problem.ts";
import { type AccountParts, askToLink } from "./account.ts";
import { choicesOf, type OfferParts, toolOfferFor } from "./offer.ts";
import type { PageVisit } from "./page-visit.ts";
import { keptNotice, type SignedInVisit, whoCorner } from "./people.ts";
import { isEmpty, NOTHING_TICKED, rightsFields, rightsIn } from "./rights-form.ts";
import { askToSignIn, cancelForm } from "./sign-in-page.ts";

const CANNOT_CONNECT = "This app cannot be connected";
const CONNECT_AGAIN =
  "Go back to the app and connect again. If you end up here again, remove this server from the app and add it afresh.";

interface Parts extends AccountParts, OfferParts {
  server(): Promise<OAuthServer>;
  connections: Connections;
}

type ConsentVisit = SignedInVisit & { request: Authorization };

/** Shows the page for a client's request, and takes its forms, which carry that request along. */
export async function consent(parts: Parts, arrival: PageVisit): Promise<Response> {
  const { people, members, tokenApi } = parts;
  const { isForm, fields } = arrival;
  const query = new URLSearchParams(isForm ? (fields.get("request") ?? "") : fields).toString();
  arrival.next = consentPage(query);
  const request = await (await parts.server()).authorize(query).catch(explain);
  if (isForm && fields.get("decision") === "deny") return request.deny();
  const person = await people.at(arrival);
  if (request instanceof BadAuthorization) return person ? request.deny() : showBad(arrival, request);
  if (!person) return askToSignIn(parts, arrival);

  const visit = Object.assign(arrival, { person, request });
  if (!(await members.confirm(person))) return nothingToGive(visit);
  const mustLink = !isForm && tokenApi && people.accountOf(person)?.state !== "linked";
  return mustLink ? askToLink(parts, visit, waysPastLinking(parts, visit)) : choose(parts, visit);
}

async function choose(parts: Parts, visit: ConsentVisit): Promise<Response> {
  const { person, request } = visit;
  const offer = await toolOfferFor(parts, person);
  if (!parts.people.isStillSignedIn(visit)) return askToSignIn(parts, visit);
  const earlier = consentsOf(parts.connections, person);
  const own = earlier.findLast(({ clientId }) => clientId === request.clientId);
  const choices = choicesOf(offer, own, parts.catalog);
  if (choices.length === 0) return nothingToGive(visit);
  const namesakes = earlier.filter(
    ({ clientId, label }) => clientId !== request.clientId && label === request.clientName,
  );

  // Only our own form can allow. The fields of a query are the client's.
  const form = visit.isForm && visit.fields.get("decision") === "allow" ? visit.fields : undefined;
  const isSamePerson = form?.get("subject") === person.subject;
  const chosen = form && isSamePerson ? rightsIn(form, choices) : undefined;
  const toEnd = namesakes.filter(({ id }) => form?.getAll("end").includes(id));
  if (chosen && !isEmpty(chosen)) return request.allow(person, chosen, toEnd);

  const problem =
    form && (isSamePerson ? NOTHING_TICKED : "You are now signed in as someone else. Choose again.");
  const ticked = chosen ?? { tools: own?.tools ?? null, acts: [], asks: [] };
  const replaces =
    own &&
    html`You connected <bdi>${request.clientName}</bdi> ${visit.when(own.createdAt)}. What you choose here replaces what it
      may do, on every device where you use it. A watch that needs something you untick will end.`;
  const fields = html`${problem && notice("bad", problem)}
    ${replaces && notice("muted", replaces)}
    ${rightsFields(visit.product, choices, ticked, own)}
    ${namesakes.length > 0 && namesakeFields(visit, namesakes)}
    <p class="muted">You can change or end this at any time under
      <a href="${visit.url(PATHS.connections)}">your connections</a>.</p>
    <div class="actions">
      <button class="primary" name="decision" value="allow">Allow</button>
      <button name="decision" value="deny">Cancel</button>
    </div>`;
  return showConsent(visit, problem ? 400 : 200, fields);
}

/** A client that has registered anew looks just like a second install of it, so only the person can tell. */
function namesakeFields({ when }: PageVisit, namesakes: Connection[]): Html {
  const box = ({ id, createdAt, lastUsedAt }: Connection): Html => html`<label class="choice">
    <input type="checkbox" name="end" value="${id}">
    <span>End the one connected ${when(createdAt)}
      <span class="muted">(${lastUsedAt === null ? "never used" : ["last used ", when(lastUsedAt)]})</span></span>
  </label>`;
  return html`<fieldset><legend>Something else is connected under this name
      <span class="muted">End it if this replaces it. Leave it if it is another device of yours.</span></legend>
    ${namesakes.map(box)}</fieldset>`;
}

/** Where some events need no token, someone who cannot get one may still have those. */
function waysPastLinking({ catalog }: Parts, visit: ConsentVisit): Content {
  const canSkip = [...catalog.events.values()].some(({ confirmedBy }) => !confirmedBy);
  const skip = html`<button class="link">Skip for now, and get only what needs no token</button>`;
  return [
    canSkip && visit.form(PATHS.consent, { request: visit.request.query, decision: "skip" }, skip),
    cancelForm(visit, visit.request),
  ];
}

function nothingToGive(visit: ConsentVisit): Response {
  const problem = notice("bad", `Your account has access to nothing in ${visit.product}. ${ASK_OPERATOR}`);
  return showConsent(visit, 403, [problem, html`<button name="decision" value="deny">Cancel</button>`]);
}

function showConsent(visit: ConsentVisit, status: number, fields: Content): Response {
  const { request, person } = visit;
  const body = card(html`<h1>Connect <bdi>${request.clientName}</bdi> to ${visit.product}?</h1>
    ${keptNotice(visit)}
    ${provenance(request, new URL(visit.url("/")))}
    ${visit.form(PATHS.consent, { request: request.query, subject: person.subject }, fields)}`);
  return visit.show({ status, title: `Connect ${request.clientName}`, corner: whoCorner(visit), body });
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

// A stranger is not redirected: anyone can register an address, so our links could lead anywhere (RFC 9700, section 4.11.2).
function showBad(visit: PageVisit, request: BadAuthorization): Response {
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
