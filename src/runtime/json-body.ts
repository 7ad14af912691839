import { assertBodySize, type H3Event, HTTPError } from "h3";

const MAX_DEPTH = 32;

/** Reads a request's JSON. Throws an HTTPError: 413 for its size, 400 for its syntax or nesting. */
export async function readJson(event: H3Event, maxBytes: number): Promise<unknown> {
  // A declared length within the limit needs no counting, which would cost a web stream per request.
  if (!(Number(event.req.headers.get("content-length") ?? Number.NaN) <= maxBytes))
    assertBodySize(event, maxBytes);
  const body = await event.req.json().catch((error) => {
    throw HTTPError.isError(error)
      ? error
      : new HTTPError({ status: 400, message: "The body is not valid JSON" });
  });
  if (isDeeperThan(MAX_DEPTH, body))
    throw new HTTPError({ status: 400, message: `The body is nested more than ${MAX_DEPTH} deep` });
  return body;
}

function isDeeperThan(depth: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((inner) => isDeeperThan(depth - 1, inner));
}
