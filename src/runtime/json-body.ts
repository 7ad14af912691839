import { assertBodySize, type H3Event, HTTPError } from "h3";
import type { Permit } from "./admission.ts";

const MAX_DEPTH = 32;
/** About what a parsed value costs, however short its text. */
const BYTES_PER_VALUE = 64;

export interface BodyLimits {
  bytes: number;
  values: number;
}

/** Reads a request's JSON. Throws an HTTPError: 413 for its size, 400 for its syntax or nesting. */
export async function readJson(event: H3Event, limits: BodyLimits, ticket: Permit): Promise<unknown> {
  try {
    const text = await readText(event, limits.bytes, ticket);
    const values = countValues(text);
    if (values > limits.values)
      throw new HTTPError({ status: 413, message: `The body holds more than ${limits.values} values` });
    ticket.charge(values * BYTES_PER_VALUE);
    return JSON.parse(text);
  } catch (error) {
    throw HTTPError.isError(error)
      ? error
      : new HTTPError({ status: 400, message: "The body is not valid JSON" });
  }
}

async function readText(event: H3Event, maxBytes: number, ticket: Permit): Promise<string> {
  // A declared length within the limit needs no counting, which would cost a web stream per request.
  const declared = Number(event.req.headers.get("content-length") ?? Number.NaN);
  if (declared <= maxBytes) {
    ticket.charge(declared);
    return event.req.text();
  }
  assertBodySize(event, maxBytes);
  const decoder = new TextDecoder();
  let text = "";
  for await (const chunk of event.req.body?.values({ preventCancel: true }) ?? []) {
    ticket.charge(chunk.length + BYTES_PER_VALUE);
    text += decoder.decode(chunk, { stream: true });
  }
  return text + decoder.decode();
}

// Before parsing, because "[[[[" and "{},{}," parse into many times their size.
function countValues(text: string): number {
  let values = 0;
  let depth = 0;
  let isInString = false;
  for (let i = 0; i < text.length; i++) {
    const character = text[i];
    if (character === "\\") i++;
    else if (character === '"') isInString = !isInString;
    else if (isInString) continue;
    else if (character === ",") values++;
    else if (character === "]" || character === "}") depth--;
    else if (character === "[" || character === "{") {
      values++;
      if (++depth > MAX_DEPTH)
        throw new HTTPError({ status: 400, message: `The body is nested more than ${MAX_DEPTH} deep` });
    }
  }
  return values;
}
