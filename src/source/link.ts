import type { Row } from "./guarded.ts";
import { idText } from "./ids.ts";

const PLACEHOLDER = /\{([^{}]*)\}/g;

export function linkColumns(template: string): string[] {
  return Array.from(template.matchAll(PLACEHOLDER), (match) => match[1] ?? "");
}

/** Fills a link template with URL-escaped values, in which `paths` keep their slashes. A row that lacks a value has no link. */
export function fillLink(template: string, row: Row, paths: string[] = []): string | undefined {
  if (linkColumns(template).some((column) => idText(row[column]) === undefined)) return undefined;
  return template.replace(PLACEHOLDER, (_, column: string) => {
    const escaped = escapeForUrl(String(row[column]));
    return paths.includes(column) ? escaped.replaceAll("%2F", "/") : escaped;
  });
}

// The round trip through UTF-8 replaces lone surrogates, on which encodeURIComponent throws.
export function escapeForUrl(text: string): string {
  return encodeURIComponent(Buffer.from(text).toString());
}
