import type { ApiClient } from "../../source/api/client.ts";
import { type Html, html } from "../page/html.ts";
import { type PageVisit, typedIn } from "./page-visit.ts";

/** The fields for a person's own token. A token is never written into a page, not even after a typo. */
export function tokenFields(visit: PageVisit, api: ApiClient, { user = "", autofocus = false }): Html {
  const { product } = visit;
  const { tokenPage, takesUser } = api;
  const where =
    tokenPage && html`<a href="${tokenPage}" target="_blank" rel="noreferrer">Find it in ${product}</a>.`;
  const userField = html`<div class="stack tight">
      <label for="user">Your user name in ${product}</label>
      <input type="text" id="user" name="user" value="${typedIn(visit, "user") ?? user}" required ${autofocus && "autofocus"}
        autocomplete="username" autocapitalize="none" spellcheck="false">
    </div>`;
  // "one-time-code" keeps a password manager from filling in the password of the app, which often shares our domain.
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
export function tokenIn({ fields }: PageVisit, api: ApiClient | undefined): { token: string; user?: string } {
  const [user, token] = [fields.get("user")?.trim() ?? "", fields.get("token")?.trim() ?? ""];
  return api?.takesUser ? { user, token: `${user}:${token}` } : { token };
}
