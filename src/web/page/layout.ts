import { hash } from "node:crypto";
import { when } from "../../operator/finding.ts";
import { isoTime, MINUTE } from "../../runtime/clock.ts";
import { adminStylesheet } from "../admin/style.ts";
import { type Content, type Html, html } from "./html.ts";
import { stylesheet as commonStylesheet } from "./style.ts";

export interface Page {
  title: string;
  body: Content;
  status?: number;
  /** For pages of tables. */
  wide?: boolean;
  /** Stands opposite the product's name, such as who is signed in. */
  corner?: Content;
}

export type Tone = "good" | "warn" | "bad" | "muted";

const stylesheet = html`${commonStylesheet}${adminStylesheet}`;

// No form-action: browsers apply it to redirects too, and consent ends in a redirect to the client.
const POLICY = [
  "default-src 'none'",
  `style-src 'sha256-${hash("sha256", stylesheet.text, "base64")}'`,
  "img-src data:",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join("; ");

export const PAGE_HEADERS = {
  "content-type": "text/html; charset=utf-8",
  "content-security-policy": POLICY,
  "x-frame-options": "DENY",
  "x-content-type-options": "nosniff",
  // With no-referrer, browsers would send our own forms with `Origin: null`.
  "referrer-policy": "same-origin",
  "cache-control": "no-store",
};

export function layout(product: string, { title, body, wide, corner }: Page): Html {
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="robots" content="noindex">
<title>${title} · ${product}</title>
<link rel="icon" href="data:,">
<style>${stylesheet}</style>
</head>
<body class="${wide && "wide"}">
<header><strong>${product}</strong>${corner}</header>
<main>${body}</main>
</body>
</html>`;
}

export function card(content: Content, id?: string): Html {
  return html`<section class="card"${id && html` id="${id}"`}>${content}</section>`;
}

export function notice(tone: Tone, content: Content): Html {
  return html`<p class="notice ${tone}" role="${tone === "bad" ? "alert" : "status"}">${content}</p>`;
}

export function badge(tone: Tone, text: string): Html {
  return html`<span class="badge ${tone}">${text}</span>`;
}

/** On a phone each row becomes a block of labelled lines. With no rows, `empty` stands in its place. */
export function table(columns: string[], rows: Content[][], empty: string): Html {
  if (rows.length === 0) return html`<p class="muted">${empty}</p>`;
  const cell = (content: Content, index: number): Html =>
    html`<td data-label="${columns[index]}"><div>${content}</div></td>`;
  return html`<table>
    <thead><tr>${columns.map((column) => html`<th scope="col">${column}</th>`)}</tr></thead>
    <tbody>${rows.map((row) => html`<tr>${row.map(cell)}</tr>`)}</tbody>
  </table>`;
}

/** "3 hours ago" or "in 2 days", which needs no time zone. The exact time shows on hover. */
export function relativeTime(at: number, now: number): Html {
  const soon = at > now ? "in under a minute" : "just now";
  const words = Math.abs(at - now) < MINUTE ? soon : when(at, now);
  return html`<time datetime="${isoTime(at)}" title="${isoTime(at)}">${words}</time>`;
}
