import { assertBodySize, type H3Event, HTTPError } from "h3";
import type { Permit } from "./admission.ts";

const UTF_8 = new TextDecoder();
const MAX_DEPTH = 32;
/** About what a parsed value costs, however short its text. */
const BYTES_PER_VALUE = 64;

interface BodyLimits {
  bytes: number;
  values: number;
}

/** Reads a request's JSON. Throws an HTTPError: 413 for its size, 400 for its syntax or nesting. */
export async function readJson(event: H3Event, limits: BodyLimits, permit: Permit): Promise<unknown> {
  return parseBody(await readBytes(event, limits, permit), limits, permit);
}

export async function readBytes(event: H3Event, { bytes }: BodyLimits, permit: Permit): Promise<Buffer> {
  try {
    // A declared length within the limit needs no counting, which would cost a web stream per request.
    const declared = Number(event.req.headers.get("content-length") ?? Number.NaN);
    if (declared <= bytes) {
      permit.charge(declared);
      return Buffer.from(await event.req.arrayBuffer());
    }
    assertBodySize(event, bytes);
    const chunks: Uint8Array[] = [];
    for await (const chunk of event.req.body?.values({ preventCancel: true }) ?? []) {
      permit.charge(chunk.length + BYTES_PER_VALUE);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } catch (error) {
    throw asRefusal(error);
  }
}

/** `parse` throws, or gives undefined, for a text that is not JSON. */
export function parseBody(
  bytes: Buffer,
  limits: BodyLimits,
  permit: Permit,
  parse: (text: string) => unknown = JSON.parse,
): unknown {
  try {
    const text = UTF_8.decode(bytes);
    const values = countValues(text);
    if (values > limits.values)
      throw new HTTPError({ status: 413, message: `The body holds more than ${limits.values} values` });
    permit.charge(values * BYTES_PER_VALUE);
    const json = parse(text);
    if (json === undefined) throw new SyntaxError();
    return json;
  } catch (error) {
    throw asRefusal(error);
  }
}

function asRefusal(error: unknown): HTTPError {
  return HTTPError.isError(error)
    ? error
    : new HTTPError({ status: 400, message: "The body is not valid JSON" });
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
