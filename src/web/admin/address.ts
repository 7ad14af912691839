// The admin pages' addresses. Each is a path under `publicUrl`, with its query.
import type { Filter } from "../../operator/query.ts";

/** Path → title, in the order of the menu. */
export const PAGES = {
  "/admin": "Overview",
  "/admin/why": "Why",
  "/admin/people": "People",
  "/admin/connections": "Connections",
  "/admin/subscriptions": "Subscriptions",
  "/admin/events": "Events",
  "/admin/deliveries": "Deliveries",
  "/admin/calls": "Tool calls",
  "/admin/rejected": "Rejected rows",
};

/** One person's page, which the menu shows under People. */
export const PERSON_PAGE = "/admin/person";

export type PagePath = keyof typeof PAGES | typeof PERSON_PAGE;

export class Address {
  readonly params: URLSearchParams;

  constructor(
    readonly path: PagePath,
    query: Filter | URLSearchParams = {},
  ) {
    const given = query instanceof URLSearchParams ? [...query] : Object.entries(query);
    this.params = new URLSearchParams(given.filter(([, value]) => value !== undefined));
  }

  /** Reads an address that a form gave. Anything but one of our own pages becomes the overview. */
  static parse(text: string | null | undefined): Address {
    const [, path = "", query] = text?.match(/^([^?]*)\??(.*)$/) ?? [];
    const isOurs = Object.hasOwn(PAGES, path) || path === PERSON_PAGE;
    return isOurs ? new Address(path as PagePath, new URLSearchParams(query)) : new Address("/admin");
  }

  /** An empty field counts as not given. */
  get(name: string): string | undefined {
    return this.params.get(name)?.trim() || undefined;
  }

  get filter(): Filter {
    const [state, subject, event, tool, id] = ["state", "subject", "event", "tool", "id"].map((name) =>
      this.get(name),
    );
    const number = (name: string) =>
      /^\d{1,15}$/.test(this.get(name) ?? "") ? Number(this.get(name)) : undefined;
    return { state, subject, event, tool, id, since: number("since"), before: number("before") };
  }

  toString(): string {
    return this.params.size > 0 ? `${this.path}?${this.params}` : this.path;
  }
}
