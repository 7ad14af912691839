import type { Listing } from "../../operator/listings.ts";
import { type Content, type Html, html } from "../html.ts";
import { notice, relativeTime, table } from "../layout.ts";
import type { Visit } from "../visit.ts";

/** Path → title, in the order of the menu. */
export const PAGES = {
  "/admin": "Overview",
  "/admin/why": "Why",
  "/admin/events": "Events",
  "/admin/connections": "Connections",
  "/admin/subscriptions": "Subscriptions",
  "/admin/deliveries": "Deliveries",
  "/admin/misfits": "Misfits",
  "/admin/calls": "Tool calls",
};

export type PagePath = keyof typeof PAGES;

/** What an action leaves for the page that it leads to. The address carries only the name. */
export const DONE = {
  redelivered: "Queued. It is sent only if the subscriber may still see it. Reload to see the attempt.",
  tested: "A test event was queued. Reload to see the attempt.",
  paused: "Paused. Its events are kept, and reach nobody until it is released.",
  released: "Released. What was kept back is on its way.",
  discarded: "Discarded. Those who missed any are told of a gap. A paused type stays paused.",
  revoked: "The connection was ended, with everything that it watched.",
};

/** One view of an admin page: its address's parameters, and the pieces that all of them share. */
export class Frame {
  constructor(
    readonly visit: Visit,
    readonly path: PagePath,
    readonly now: number,
  ) {}

  param(name: string): string | undefined {
    return this.visit.event.url.searchParams.get(name) || undefined;
  }

  get before(): number | undefined {
    return Number(this.param("before")) || undefined;
  }

  link(path: PagePath, params: Record<string, string>, content: Content): Html {
    const query = String(new URLSearchParams(params));
    return html`<a href="${this.visit.url(path)}${query && `?${query}`}">${content}</a>`;
  }

  when(at: number | null): Content {
    return at === null ? html`<span class="muted">never</span>` : relativeTime(at, this.now);
  }

  /** A subject, leading to its diagnosis. */
  who(subject: string | null, otherwise = "workspace"): Content {
    return subject === null ? otherwise : this.link("/admin/why", { subject }, html`<bdi>${subject}</bdi>`);
  }

  action(name: string, fields: Record<string, string>, label: string): Html {
    return this.visit.form(`/admin/${name}`, fields, html`<div><button class="link">${label}</button></div>`);
  }

  paged<Item>(
    { items, older }: Listing<Item>,
    columns: string[],
    cells: (item: Item) => Content[],
    kept: Record<string, string> = {},
  ): Html {
    const newest = this.before && this.link(this.path, kept, "Newest");
    const next = older && this.link(this.path, { ...kept, before: String(older) }, "Older");
    return html`${table(columns, items.map(cells), "There are none.")}
      ${(newest || next) && html`<p class="row"><span>${newest}</span>${next}</p>`}`;
  }

  show(body: Content): Response {
    const menu = Object.entries(PAGES).map(([path, title]) =>
      path === this.path
        ? html`<strong aria-current="page">${title}</strong>`
        : this.link(path as PagePath, {}, title),
    );
    const done = Object.entries(DONE).find(([name]) => name === this.param("done"));
    return this.visit.show({
      title: `${PAGES[this.path]} · Admin`,
      wide: true,
      corner: this.action("sign-out", {}, "Sign out"),
      body: html`<nav class="row" aria-label="Admin">${menu}</nav>${done && notice("good", done[1])}${body}`,
    });
  }
}
