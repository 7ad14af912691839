import type { Auth, OpenIdProvider } from "../../auth/auth.ts";
import { destinationOf } from "../../auth/oauth/clients/redirects.ts";
import type { Authorization } from "../../auth/oauth/server.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { card } from "../page/layout.ts";
import { PATHS, requestIn } from "../page/paths.ts";
import type { Visit } from "../page/visit.ts";
import { type News, tell, type Ways } from "./news.ts";
import { type Answer, type PageVisit, typedIn } from "./page-visit.ts";
import type { People, SignedInVisit } from "./people.ts";
import { tokenFields } from "./token-form.ts";

export interface SignInParts extends Ways {
  people: People;
  server: Auth["server"];
}

/** Guards a page that needs a signed-in person. Anyone else is asked to sign in. */
export function signedIn<Parts>(answer: Answer<Parts, SignedInVisit>): Answer<Parts & SignInParts> {
  return async (parts, visit) => {
    const person = await parts.people.at(visit);
    if (person) return answer(parts, Object.assign(visit, { person }));
    return askToSignIn(parts, visit, visit.isForm ? "notSaved" : undefined);
  };
}

/** Sends someone to the embedding host's own sign-in page if it has one, and otherwise shows ours. */
export async function askToSignIn(parts: SignInParts, visit: PageVisit, news?: News): Promise<Response> {
  const hostPage = parts.people.hostPage(visit.url(visit.next));
  return hostPage ? visit.redirect(hostPage) : showSignIn(parts, visit, news);
}

/** Sends the browser to the sign-in page, at an address that can be reloaded. */
export function toSignIn(visit: PageVisit, news: News): Response {
  return visit.goTo(PATHS.signIn, { news, next: visit.next });
}

/** The page that offers each way of signing in. */
export async function showSignIn(parts: SignInParts, visit: PageVisit, news?: News): Promise<Response> {
  const { tokenApi, openid, server } = parts;
  const { next, product } = visit;
  const [status, notice] = tell(parts, visit, news);
  const query = requestIn(next);
  // If the request has gone bad, the consent page says so once they are in.
  const request =
    query === undefined ? undefined : await (await server?.())?.authorize(query).catch(() => undefined);
  const purpose = request
    ? html`Sign in to connect <strong><bdi>${request.clientName}</bdi></strong> to ${product}.`
    : `Sign in to see what is connected to ${product} as you.`;

  const code = typedIn(visit, "code");
  const ways: Content[] = [];
  const button = (text: string): Html =>
    html`<button class="${ways.length === 0 && "primary"}">${text}</button>`;
  if (openid && status === 403) ways.push(otherAccountForm(visit, openid));
  else if (openid) ways.push(visit.form(PATHS.openId, { next }, button(`Sign in with ${openid.label}`)));
  if (tokenApi) {
    const fields = tokenFields(visit, tokenApi, { autofocus: ways.length === 0 && code === undefined });
    ways.push(visit.form(PATHS.token, { next }, [fields, button("Sign in with token")]));
  }
  const codeField = html`<div class="stack tight">
      <label for="code">Sign-in code</label>
      <input type="text" id="code" name="code" value="${code}" required aria-describedby="code-hint"
        ${(ways.length === 0 || code !== undefined) && "autofocus"}
        autocomplete="one-time-code" autocapitalize="characters" spellcheck="false" placeholder="XXXXX-XXXXX-XXXXX-XXXXX">
      <p class="muted" id="code-hint">Whoever runs this server can send you one.</p>
    </div>`;
  ways.push(visit.form(PATHS.signIn, { next }, [codeField, button("Continue")]));

  const body = html`<h1>Sign in</h1><p>${purpose}</p>${notice}
    ${ways.map((way, i) => [i > 0 && html`<p class="divider muted">or</p>`, way])}`;
  return visit.show({ status, title: "Sign in", body: [card(body), request && cancelForm(visit, request)] });
}

/** The provider is told to ask for a login. Some, such as Gitea, ignore that, and send back whoever is signed in there. */
export function otherAccountForm(visit: PageVisit, { label, isApp, issuer }: OpenIdProvider): Html {
  const there = isApp
    ? html`<a href="${issuer}" target="_blank" rel="noreferrer">open ${label}</a>`
    : `open ${label}`;
  const content = html`<p>${label} may send the same account again without asking. So first ${there} and sign out
      there. Then come back to this page.</p>
    <button class="primary">Use another ${label} account</button>`;
  return visit.form(PATHS.openId, { next: visit.next, anew: "yes" }, content);
}

/** Declines the client's request. The button names where that leads, since anyone can register a client. */
export function cancelForm(visit: Visit, request: Pick<Authorization, "query" | "returnsTo">): Html {
  const button = html`<button class="link">Cancel and return to ${destinationOf(request.returnsTo)}</button>`;
  return visit.form(PATHS.consent, { request: request.query, decision: "deny" }, button);
}
