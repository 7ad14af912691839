// Reads an answer. Apps label JSON as HTML and text as JSON, so the body says what it is.
//
// A PHP app prints its warnings around its JSON, as in `<b>Notice</b>: …{"id":7}`. That is still JSON. A web page that
// holds some JSON is not, nor is a text file that ends in some.
import { MIMEType } from "node:util";
import { parseJson } from "../../runtime/json.ts";

export const MAX_ANSWER_BYTES = 4 * 1024 * 1024;
/** How many places are tried for the start of JSON that follows stray output. */
const MAX_STARTS = 5;
const WEB_PAGE = /<(!doctype html|html|head|body)\b/i;

export interface Answer {
  status: number;
  headers: Headers;
  text: string;
  /** Undefined if the body is not JSON. */
  json: unknown;
  /** Whether the app printed something around its JSON. */
  hasStrayOutput: boolean;
  /** Whether there was more than MAX_ANSWER_BYTES, which was not read. */
  isCut: boolean;
}

export async function readAnswer(response: Response): Promise<Answer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_ANSWER_BYTES) break;
  }
  const bytes = Buffer.concat(chunks);
  const type = response.headers.get("content-type") ?? "";
  const text = new TextDecoder().decode(bytes);
  const isCut = size > MAX_ANSWER_BYTES;
  const whole = isCut ? undefined : parseJson(text);
  const json = whole === undefined && !isCut ? amidStrayOutput(text, type) : whole;
  return {
    status: isRateLimit(response) ? 429 : response.status,
    headers: response.headers,
    text: json === undefined ? (inCharsetOf(type, bytes) ?? text) : text,
    json,
    hasStrayOutput: json !== whole,
    isCut,
  };
}

/** Some apps limit with a 403, which only its headers tell from a refusal. */
function isRateLimit({ status, headers }: Response): boolean {
  const isUsedUp = ["x-ratelimit-remaining", "ratelimit-remaining"].some((name) => headers.get(name) === "0");
  return status === 403 && (headers.has("retry-after") || isUsedUp);
}

function amidStrayOutput(text: string, type: string): unknown {
  const saysJson = /json/i.test(type) && !/ndjson|jsonl|json-seq/i.test(type);
  // Output that comes before the headers leaves PHP's default type in place.
  if (!saysJson && !/^text\/html/i.test(type)) return undefined;
  const end = Math.max(text.lastIndexOf("}"), text.lastIndexOf("]")) + 1;
  if (!saysJson && text.slice(end).trim() !== "") return undefined;
  let tries = 0;
  for (const { index } of text.matchAll(/\{\s*"|\[\s*[{"\]]/g)) {
    const before = text.slice(0, index);
    // After these, it is a part of some broken JSON.
    if (tries++ === MAX_STARTS || WEB_PAGE.test(before) || /("\s*:|[[{}]\s*,?)\s*$/.test(before.slice(-100)))
      return undefined;
    const json = parseJson(text.slice(index, end));
    if (json !== undefined) return json;
  }
  return undefined;
}

function inCharsetOf(type: string, bytes: Buffer): string | undefined {
  try {
    return new TextDecoder(new MIMEType(type).params.get("charset") ?? undefined).decode(bytes);
  } catch {
    return undefined;
  }
}
