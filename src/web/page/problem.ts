import { type Content, html } from "./html.ts";
import { card, type Page } from "./layout.ts";

export const ASK_OPERATOR = "Ask whoever runs this server.";
export const TRY_LATER = "Wait a moment, then try again.";

export function notAnswering(who: string | undefined): string {
  return `${who} is not answering. ${TRY_LATER}`;
}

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

/** `waysOn` are links or forms that lead on from the page, so that it is no dead end. */
export function problemPage({ status, title, message, detail }: Problem, waysOn: Content): Page {
  const body = html`<h1>${title}</h1>
    <p>${message}</p>
    ${detail && html`<details><summary>Details for whoever runs this server</summary><code>${detail}</code></details>`}
    <div class="links">${waysOn}</div>`;
  return { status, title, body: card(body) };
}
