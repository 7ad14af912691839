import { MINUTE } from "../../runtime/clock.ts";
import type { ApiClient, Identity, Whoami } from "../../source/api/client.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { notice } from "../page/layout.ts";
import { CONNECTIONS_PATH } from "../page/paths.ts";
import type { Visit } from "../page/visit.ts";

const KEPT_COOKIE = "kept";

/** The fields for a person's own token. A token is never written into a page, not even after a typo. */
export function tokenFields(product: string, api: ApiClient, { user = "", autofocus = false } = {}): Html {
  const { tokenPage, takesUser } = api;
  const where =
    tokenPage && html`<a href="${tokenPage}" target="_blank" rel="noreferrer">Find it in ${product}</a>.`;
  const userField = html`<div class="stack tight">
      <label for="user">Your user name in ${product}</label>
      <input type="text" id="user" name="user" value="${user}" required ${autofocus && "autofocus"}
        autocomplete="username" autocapitalize="none" spellcheck="false">
    </div>`;
  // A password manager would otherwise fill in the password of the app, which often shares our domain.
  return html`${takesUser && userField}
    <div class="stack tight">
      <label for="token">Your own token for ${product}</label>
      <input type="password" id="token" name="token" required ${autofocus && !takesUser && "autofocus"}
        autocomplete="one-time-code" aria-describedby="token-hint">
      <p class="muted" id="token-hint">${api.settings.tokenHelp ?? "It may be called an API key or an application password."} ${where}
        It is kept encrypted, and no assistant ever gets it.</p>
    </div>`;
}

/** What those fields hold, with the token as the app's headers take it. */
export function tokenIn(form: URLSearchParams, { takesUser }: ApiClient): { token: string; user?: string } {
  const [user, token] = [form.get("user")?.trim() ?? "", form.get("token")?.trim() ?? ""];
  return takesUser ? { user, token: `${user}:${token}` } : { token };
}

export function wrongToken(product: string, api: ApiClient, why: Exclude<Whoami, Identity>): string {
  if (why === "forbidden")
    return `${product} turns that token away. If it is copied right, it probably has too few permissions. Make a new one that may read your account and what your assistant is to watch.`;
  const doubt = why === "nameless" ? ` If it is right, ${product} may be in maintenance.` : "";
  return `${product} does not accept that ${api.takesUser ? "user name and token" : "token"}. Copy it again, or make a new one.${doubt}`;
}

export const TOO_MANY_TRIES = "Too many wrong tries. Wait a minute, then try again.";

/** Has the next page say that signing in left the linked token as it was. A cookie carries that, since a consent page's query is the client's. */
export function noteKept(visit: Visit): void {
  visit.setCookie(KEPT_COOKIE, "yes", MINUTE);
}

export function keptNotice(visit: Visit): Content {
  if (!visit.cookie(KEPT_COOKIE)) return undefined;
  visit.setCookie(KEPT_COOKIE, "", 0);
  return notice(
    "muted",
    html`You are signed in. Your assistants go on using the token that you linked before. To change that, choose
      <a href="${visit.url(CONNECTIONS_PATH)}#account">Replace the token</a>.`,
  );
}
