import { quoteLargeIntegers } from "../../runtime/json.ts";
import { MAX_ANSWER_BYTES } from "./answer.ts";

export class AnswerTooLarge extends Error {
  override message = "the answer is larger than 4 MiB";
}

/** `fetch` for the SDK. It follows no redirect, cuts off an endless answer, and keeps a result's large integers exact. */
export async function upstreamFetch(url: string | URL, init?: RequestInit): Promise<Response> {
  // We pass on no notifications, so no stream is held open for them.
  if (init?.method === "GET") return new Response(null, { status: 405 });
  const response = await fetch(url, { ...init, redirect: "manual" });
  if (!response.body) return response;
  // In a listing, a large integer is a schema's bound, and must stay a number.
  const isCall = typeof init?.body === "string" && JSON.parse(init.body).method === "tools/call";
  const edit = isCall ? quoteLargeIntegers : String;
  return new Response(response.body.pipeThrough(new TextDecoderStream()).pipeThrough(byLine(edit)), response);
}

// No string or number of JSON spans two lines, in a plain answer or in a stream of events.
function byLine(edit: (line: string) => string): TransformStream<string, Uint8Array> {
  let bytes = 0;
  let rest = "";
  return new TransformStream({
    transform(chunk, controller) {
      bytes += Buffer.byteLength(chunk);
      if (bytes > MAX_ANSWER_BYTES) throw new AnswerTooLarge();
      const end = chunk.lastIndexOf("\n") + 1;
      if (end > 0) controller.enqueue(Buffer.from((rest + chunk.slice(0, end)).replace(/[^\n]+/g, edit)));
      rest = end > 0 ? chunk.slice(end) : rest + chunk;
    },
    flush: (controller) => controller.enqueue(Buffer.from(edit(rest))),
  });
}
