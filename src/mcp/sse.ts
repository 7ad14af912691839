import type { RequestId } from "@modelcontextprotocol/server";
import { type Bursts, streamMeta } from "./stream.ts";

/** Answers a request with its notifications as server-sent events, pulling each burst only when the socket has room. */
export async function sseResponse(
  { signal }: Request,
  id: RequestId,
  open: (over: AbortSignal) => Promise<Bursts>,
): Promise<Response> {
  const over = new AbortController();
  signal.addEventListener("abort", () => over.abort());
  if (signal.aborted) over.abort();
  const notifications = await open(over.signal);
  const frames = (messages: object[]): Buffer =>
    Buffer.from(
      messages.map((message) => `data: {"jsonrpc":"2.0",${JSON.stringify(message).slice(1)}\n\n`).join(""),
    );
  const body = new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await notifications.next();
        if (over.signal.aborted) return controller.close();
        if (!done) return controller.enqueue(value.length > 0 ? frames(value) : Buffer.from(":\n\n"));
        controller.enqueue(frames([{ id, result: { resultType: "complete", _meta: streamMeta(id) } }]));
        controller.close();
        over.abort();
      },
      cancel: () => over.abort(),
    },
    { highWaterMark: 0 },
  );
  return new Response(body, {
    // The last header stops nginx from holding events back.
    headers: {
      "content-type": "text/event-stream",
      "cache-control": "no-store, no-transform",
      "x-accel-buffering": "no",
    },
  });
}
