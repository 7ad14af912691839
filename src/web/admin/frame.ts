import type { Item } from "../../operator/events.ts";
import type { Finding } from "../../operator/finding.ts";
import type { Filter, Listing } from "../../operator/query.ts";
import type { Clock } from "../../runtime/clock.ts";
import type { Catalog } from "../../source/catalog.ts";
import type { Store } from "../../store/store.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { card, relativeTime, type Tone, table } from "../page/layout.ts";
import type { Visit } from "../page/visit.ts";
import { Address, PAGES, type PagePath, PERSON_PAGE } from "./address.ts";

/** What a list is read from. */
export interface Records {
  store: Store;
  catalog: Catalog;
}

export const TONES: Record<Finding["status"], Tone> = { ok: "good", hint: "warn", problem: "bad" };

/** One row of a table: each column's heading → its cell. */
export type Cells = Record<string, Content>;

/** What a list's page is made of. */
interface List<Row> {
  title: string;
  about: string;
  /** Each filter's label, with the values to choose from if it is not free text. */
  filters: { [Name in keyof Filter]?: [label: string, choices?: Iterable<string>] };
  /** Stands between the filters and the table. */
  above?: Content;
  rows: Listing<Row>;
  cells(row: Row): Cells;
}

/** A long name, such as an event's, breaks after its dots and underscores. */
export const code = (text: string): Html =>
  html`<code>${text.split(/(?<=[._,])/).map((part, index) => [index > 0 && html`<wbr>`, part])}</code>`;
export const aside = (content: Content): Content => content && html`<div class="muted">${content}</div>`;
/** Text without spaces, such as an id or an origin. */
export const unspaced = (text: string): Html => html`<span class="id">${text}</span>`;

export function titled(title: Content, about: Content, content: Content): Html {
  return card(html`<div class="stack tight"><h1>${title}</h1><p class="muted">${about}</p></div>${content}`);
}

export function tableOf(rows: Cells[], empty = "There are none."): Html {
  return table(Object.keys(rows[0] ?? {}), rows.map(Object.values), empty);
}

export function item({ key, title }: Item): Content {
  return [html`<strong><bdi>${key}</bdi></strong>`, title && html` <bdi>${title}</bdi>`];
}

export function controls(...all: Content[]): Content {
  return all.some(Boolean) && html`<div class="controls">${all}</div>`;
}

/** One view of an admin page: its address, and the pieces that all of them share. */
export class Frame {
  readonly filter: Filter;

  constructor(
    readonly visit: Visit,
    readonly address: Address,
    private readonly clock: Clock,
    /** The connection of the admin key that is in use. */
    readonly adminId: string,
    /** The fields of a form that was just refused, to be shown again. */
    readonly typed = new URLSearchParams(),
  ) {
    this.filter = address.filter;
  }

  /** Read anew each time. A page may wait for the host, and what happened meanwhile must not be shown as future. */
  get now(): number {
    return this.clock.now();
  }

  url(path: PagePath, query: Filter = {}): string {
    return this.visit.url(String(new Address(path, query)));
  }

  link(path: PagePath, query: Filter, content: Content): Html {
    return html`<a href="${this.url(path, query)}">${content}</a>`;
  }

  /** A link that stands by itself, and is as large as a button. */
  more(path: PagePath, query: Filter, content: Content): Html {
    return html`<a class="more" href="${this.url(path, query)}">${content}</a>`;
  }

  when(at: number | null): Content {
    return at === null ? html`<span class="muted">never</span>` : relativeTime(at, this.now);
  }

  /** A link to a subject's page. */
  who(subject: string | null, otherwise = "workspace"): Content {
    return subject === null ? otherwise : this.link(PERSON_PAGE, { subject }, html`<bdi>${subject}</bdi>`);
  }

  /** A form for one of the actions in actions.ts, which knows the page to come back to. */
  form(action: string, fields: Record<string, string>, content: Content): Html {
    return this.visit.form(`/admin/${action}`, { ...fields, from: String(this.address) }, content);
  }

  action(name: string, fields: Record<string, string>, label: string): Html {
    return this.form(name, fields, html`<div><button class="link">${label}</button></div>`);
  }

  /** An action that cannot be undone. It takes a second press, after a warning. */
  confirmed(name: string, fields: Record<string, string>, label: string, warning: Content): Html {
    const content = html`<p>${warning}</p><div><button class="danger">Yes, ${label.toLowerCase()}</button></div>`;
    return html`<details><summary>${label}…</summary>${this.form(name, fields, content)}</details>`;
  }

  list<Row>({ title, about, filters, above, rows: { items, older }, cells }: List<Row>): Html {
    const { before, ...filter } = this.filter;
    const first = before !== undefined && this.more(this.address.path, filter, "First page");
    const next = older && this.more(this.address.path, { ...filter, before: older }, "Next page");
    return titled(title, about, [
      this.#filters(filters),
      above,
      tableOf(items.map(cells), Object.values(filter).some(Boolean) ? "Nothing matches." : undefined),
      (first || next) && html`<p class="row"><span>${first}</span>${next}</p>`,
    ]);
  }

  #filters(fields: List<unknown>["filters"]): Html {
    const { filter, address } = this;
    const inputs = Object.entries(fields).map(([name, [label, choices]]) => {
      const value = filter[name as keyof Filter];
      if (!choices) return html`<label>${label}<input type="text" name="${name}" value="${value}"></label>`;
      // A value that the address names is shown as chosen, also if the config no longer has it.
      const options = Array.from(
        new Set([...choices, ...(value ? [value] : [])]),
        (choice) => html`<option${choice === value && html` selected`}>${choice}</option>`,
      );
      return html`<label>${label}<select name="${name}"><option value="">any</option>${options}</select></label>`;
    });
    const since = filter.since !== undefined && [
      html`<input type="hidden" name="since" value="${filter.since}">`,
      html`<p class="muted">Since ${this.when(filter.since)}. ${this.more(address.path, { ...filter, since: undefined, before: undefined }, "Show older too")}</p>`,
    ];
    return html`<form class="stack tight" role="search" action="${this.url(address.path)}">
      <div class="fields">${inputs}<button>Find</button></div>${since}</form>`;
  }

  show(body: Content, status = 200): Response {
    const current = this.address.path === PERSON_PAGE ? "/admin/people" : this.address.path;
    const menu = Object.entries(PAGES).map(
      ([path, title]) =>
        html`<a href="${this.visit.url(path)}"${path === current && html` aria-current="page"`}>${title}</a>`,
    );
    return this.visit.show({
      title: `${PAGES[current]} · Admin`,
      status,
      corner: this.action("sign-out", {}, "Sign out"),
      body: html`<div class="admin stack"><nav aria-label="Admin">${menu}</nav>${body}</div>`,
    });
  }
}
