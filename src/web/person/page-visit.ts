import type { Html } from "../page/html.ts";
import type { Visit } from "../page/visit.ts";

const MAX_TYPED_LENGTH = 200;

/** A visit to one of a person's pages. `routes.ts` has read it, and refused a form that is not from our own page. */
export type PageVisit = Visit & {
  isForm: boolean;
  /** The form's fields, or else the query's. */
  fields: URLSearchParams;
  /** The path of the page that the person came for: a consent page, or /connections. */
  next: string;
  /** A time, as in "3 hours ago". */
  when(at: number): Html;
};

/** Answers a visit. `Parts` is what it needs of the server. */
export type Answer<Parts, Given = PageVisit> = (parts: Parts, visit: Given) => Response | Promise<Response>;

/** What a person has typed into a field of the form that they sent. A link cannot fill one in. */
export function typedIn({ isForm, fields }: PageVisit, name: "code" | "user"): string | undefined {
  return isForm ? fields.get(name)?.trim().slice(0, MAX_TYPED_LENGTH) : undefined;
}
