export const MAX_ANSWER_BYTES = 4 * 1024 * 1024;

/** `fetch` for requests that carry a person's token: it follows no redirect, and an endless answer is cut off. */
export async function boundedFetch(url: string | URL, init?: RequestInit): Promise<Response> {
  const response = await fetch(url, { ...init, redirect: "manual" });
  let bytes = 0;
  const counter = new TransformStream<Uint8Array>({
    transform(chunk, controller) {
      bytes += chunk.length;
      if (bytes > MAX_ANSWER_BYTES) controller.error(new Error("the answer is larger than 4 MiB"));
      else controller.enqueue(chunk);
    },
  });
  return response.body ? new Response(response.body.pipeThrough(counter), response) : response;
}
