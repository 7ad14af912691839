import { html } from "./html.ts";
import { card, type Page } from "./layout.ts";

/** Thrown by a page to show what went wrong and, in `message`, what to do next. */
export class Problem extends Error {
  override name = "Problem";

  constructor(
    readonly status: number,
    readonly title: string,
    advice: string,
    /** For whoever builds or runs the software. */
    readonly detail?: string,
  ) {
    super(advice);
  }
}

export function problemPage({ status, title, message, detail }: Problem): Page {
  const body = html`<h1>${title}</h1>
    <p>${message}</p>
    ${detail && html`<p class="notice muted"><code>${detail}</code></p>`}`;
  return { status, title, body: card(body) };
}
