import { assertBodySize, getCookie, type H3Event, parseCookies } from "h3";
import type { Settings } from "../../config/settings.ts";
import { SECOND } from "../../runtime/clock.ts";
import { digest, randomToken } from "../../runtime/tokens.ts";
import { type Content, type Html, html } from "./html.ts";
import { layout, PAGE_HEADERS, type Page } from "./layout.ts";
import { withQuery } from "./paths.ts";
import { Problem } from "./problem.ts";

const MAX_FORM_BYTES = 64 * 1024;
const FORM_TOKEN = "formToken";

/** One browser request to a page: its cookies, its forms and its answer. Paths are relative to `publicUrl`. */
export class Visit {
  readonly #setCookies: string[] = [];
  readonly #secure: boolean;
  #browser: string | undefined;

  constructor(
    readonly event: H3Event,
    private readonly site: Pick<Settings, "name" | "publicUrl">,
  ) {
    this.#secure = site.publicUrl.startsWith("https:");
    this.#browser = this.cookie("browser");
  }

  /** A random name for this browser. It ties a form to the browser that was given it, and signs nobody in. */
  get browser(): string {
    if (!this.#browser) {
      this.#browser = randomToken();
      this.setCookie("browser", this.#browser);
    }
    return this.#browser;
  }

  /** The app's name. */
  get product(): string {
    return this.site.name;
  }

  get query(): URLSearchParams {
    return this.event.url.searchParams;
  }

  url(path: string): string {
    return this.site.publicUrl + path;
  }

  cookie(name: string): string | undefined {
    return getCookie(this.event, this.#cookieName(name));
  }

  /** The names of our cookies that begin with `prefix`, in the browser's order. */
  cookieNames(prefix: string): string[] {
    return Object.keys(parseCookies(this.event))
      .map((full) => full.match(/wakeline-(.+)-.{6}$/)?.[1] ?? "")
      .filter((name) => name.startsWith(prefix) && this.cookie(name) !== undefined);
  }

  /** Without `keepMs` it lasts until the browser closes, and 0 removes it. */
  setCookie(name: string, value: string, keepMs?: number): void {
    const lifetime = keepMs === undefined ? "" : `; Max-Age=${keepMs / SECOND}`;
    const flags = `Path=/; HttpOnly; SameSite=Lax${this.#secure ? "; Secure" : ""}${lifetime}`;
    this.#setCookies.push(`${this.#cookieName(name)}=${encodeURIComponent(value)}; ${flags}`);
  }

  /** A form that `readForm` will accept. */
  form(path: string, hidden: Record<string, string>, content: Content): Html {
    const fields = Object.entries({ ...hidden, [FORM_TOKEN]: digest(this.browser) }).map(
      ([name, value]) => html`<input type="hidden" name="${name}" value="${value}">`,
    );
    return html`<form class="stack" method="post" action="${this.url(path)}">${fields}${content}</form>`;
  }

  /** The posted fields. Throws a Problem unless they come from one of our own pages in this browser. */
  async readForm(): Promise<URLSearchParams> {
    assertBodySize(this.event, MAX_FORM_BYTES);
    const fields = new URLSearchParams(await this.event.req.text());
    // The token alone would not do over plain HTTP, where another port of this host can set our cookies.
    const origin = this.event.req.headers.get("origin");
    const foreign = origin !== null && origin !== new URL(this.site.publicUrl).origin;
    if (foreign || fields.get(FORM_TOKEN) !== digest(this.browser)) {
      throw new Problem(
        403,
        "That form was not accepted",
        `It did not come from a current page of ${this.site.publicUrl}. Allow cookies for that address, open the page there and try again.`,
      );
    }
    return fields;
  }

  show(page: Page): Response {
    const headers = this.#headers(PAGE_HEADERS);
    return new Response(layout(this.site.name, page).text, { status: page.status ?? 200, headers });
  }

  /** Sends the browser to one of our own pages. */
  goTo(path: string, query?: Record<string, string>): Response {
    return this.redirect(this.url(query ? withQuery(path, query) : path));
  }

  redirect(location: string): Response {
    const headers = this.#headers({ location, "cache-control": "no-store" });
    return new Response(null, { status: 303, headers });
  }

  #headers(fixed: Record<string, string>): Headers {
    const headers = new Headers(fixed);
    for (const cookie of this.#setCookies) headers.append("set-cookie", cookie);
    return headers;
  }

  // __Host- keeps sibling subdomains from setting it. The digest keeps two instances on one host apart.
  #cookieName(name: string): string {
    return `${this.#secure ? "__Host-" : ""}wakeline-${name}-${digest(this.site.publicUrl).slice(0, 6)}`;
  }
}
