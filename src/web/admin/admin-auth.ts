import { assertBodySize } from "h3";
import { bearerToken, useKey } from "../../auth/keys.ts";
import type { Core } from "../../core.ts";
import { HOUR } from "../../runtime/clock.ts";
import { digest, randomToken } from "../../runtime/tokens.ts";
import { html } from "../page/html.ts";
import { card, notice } from "../page/layout.ts";
import type { Visit } from "../page/visit.ts";
import { Address } from "./address.ts";

const COOKIE = "admin";
const SIGN_IN_MS = 12 * HOUR;
const MAX_FORM_BYTES = 8 * 1024;

export interface Admin {
  /** Their key's connection. */
  connectionId: string;
  /** Whether the key came as a bearer token, and not through a browser's sign-in. */
  isScript: boolean;
}

/** Who may use /admin: the bearer of an admin key, or a browser that was signed in with one that is still live. */
export class AdminAuth {
  constructor(private readonly parts: Pick<Core, "store" | "connections" | "clock">) {}

  identify(visit: Visit): Admin | undefined {
    const bearer = this.#adminOf(bearerToken(visit.event.req));
    const connectionId = bearer ?? this.#signedIn(visit);
    return connectionId === undefined ? undefined : { connectionId, isScript: bearer !== undefined };
  }

  /** No other site can make a browser send a bearer key, so only cookies need the form's token. */
  async readForm(visit: Visit, { isScript }: Admin): Promise<URLSearchParams> {
    if (!isScript) return visit.readForm();
    assertBodySize(visit.event, MAX_FORM_BYTES);
    return new URLSearchParams(await visit.event.req.text());
  }

  /** The sign-in form. Once it is filled in, the browser goes on to `next`. */
  ask(visit: Visit, next: Address, refusal?: string): Response {
    const fields = html`<div class="stack tight">
        <label for="key">Admin key</label>
        <input type="password" id="key" name="key" required autofocus autocomplete="current-password">
      </div>
      <button class="primary">Sign in</button>`;
    const body = html`<h1>Admin</h1>
      ${refusal && notice("bad", refusal)}
      ${visit.form("/admin/sign-in", { next: String(next) }, fields)}
      <p class="muted">Make a key on the server with <code>wakeline keys create --admin</code></p>`;
    const response = visit.show({ title: "Admin", status: 401, body: card(body) });
    response.headers.set("www-authenticate", "Bearer");
    return response;
  }

  async signIn(visit: Visit): Promise<Response> {
    const form = await visit.readForm();
    const next = Address.parse(form.get("next"));
    const connectionId = this.#adminOf(form.get("key")?.trim());
    if (!connectionId) return this.ask(visit, next, "That is not an admin key, or it has been revoked.");
    const token = randomToken(32);
    const expiresAt = this.parts.clock.now() + SIGN_IN_MS;
    this.parts.store.table("adminSignIns").insert({ tokenHash: digest(token), connectionId, expiresAt });
    visit.setCookie(COOKIE, token, SIGN_IN_MS);
    return visit.goTo(String(next));
  }

  async signOut(visit: Visit): Promise<Response> {
    await visit.readForm();
    this.parts.store.table("adminSignIns").remove(tokenOf(visit));
    visit.setCookie(COOKIE, "", 0);
    return visit.goTo("/admin");
  }

  #signedIn(visit: Visit): string | undefined {
    const { store, connections, clock } = this.parts;
    const signIn = store.table("adminSignIns").find(tokenOf(visit));
    if (!signIn || signIn.expiresAt <= clock.now()) return undefined;
    return connections.find(signIn.connectionId)?.revokedAt === null ? signIn.connectionId : undefined;
  }

  #adminOf(key = ""): string | undefined {
    const connection = useKey(this.parts.connections, key);
    return connection?.role === "admin" ? connection.id : undefined;
  }
}

function tokenOf(visit: Visit): { tokenHash: string } {
  return { tokenHash: digest(visit.cookie(COOKIE) ?? "") };
}
