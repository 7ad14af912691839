import type { H3Event } from "h3";

/** What may stand before a route. It answers with and without `publicUrl`'s path, since a proxy may or may not strip it. */
export function basesOf({ publicUrl }: { publicUrl: string }): Set<string> {
  return new Set(["", new URL(publicUrl).pathname.replace(/\/$/, "")]);
}

/** Whether a person has opened this address, where a program would want JSON. */
export function isBrowsing({ req }: H3Event): boolean {
  return req.method === "GET" && req.headers.get("accept")?.startsWith("text/html") === true;
}
