import type { IncomingMessage, ServerResponse } from "node:http";
import { type ParsedUrlQueryInput, stringify } from "node:querystring";
import { type H3, toNodeHandler } from "h3/node";

type ParsedRequest = IncomingMessage & { body?: unknown; rawBody?: Buffer };

/** Serves Node's requests, also behind `express.json()` and the like, which leave `body` in place of the stream. */
export function createNodeHandler(
  fetch: H3["fetch"],
): (request: IncomingMessage, response: ServerResponse) => void {
  const serve = toNodeHandler({ fetch } as H3);
  return (request: ParsedRequest, response) => {
    // h3 reads `rawBody` where there is one.
    if (request.readableEnded) request.rawBody ??= bodyBytes(request);
    void serve(request, response);
  };
}

function bodyBytes({ body = "", headers }: ParsedRequest): Buffer {
  if (typeof body === "string" || Buffer.isBuffer(body)) return Buffer.from(body);
  const isForm = headers["content-type"]?.startsWith("application/x-www-form-urlencoded");
  return Buffer.from(isForm ? stringify(body as ParsedUrlQueryInput) : JSON.stringify(body));
}
