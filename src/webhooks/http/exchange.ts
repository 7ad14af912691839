import type { Dispatcher } from "undici";
import type { Failure } from "../../store/delivery-states.ts";

/** More than any challenge needs. Past it we hang up, so an endless answer costs nothing. */
const MAX_ANSWER_BYTES = 16_384;

export interface ReceiverAnswer {
  /** null if no answer came. */
  status: number | null;
  /** null for a 2xx. */
  failure: Failure | null;
  body: Buffer[];
  /** The `Retry-After` header. */
  retryAfter?: string;
  /** What broke the exchange off, if anything did. */
  error?: Error;
}

/** Follows one request to its answer, and never rejects. One deadline covers connecting, sending and the whole answer. */
export function exchange(
  agent: Dispatcher,
  request: Dispatcher.DispatchOptions,
  timeoutMs: number,
): Promise<ReceiverAnswer> {
  return new Promise((resolve) => {
    const body: Buffer[] = [];
    let status: number | null = null;
    let retryAfter: string | undefined;
    let bytes = 0;
    let started: Dispatcher.DispatchController | undefined;
    let timedOut: Error | undefined;

    function finish(error?: Error): void {
      clearTimeout(deadline);
      const failure = status === null ? failureOfError(error) : failureOfStatus(status);
      resolve({ status, failure, body, retryAfter, error });
    }

    const deadline = setTimeout(() => {
      timedOut = Object.assign(new Error("timed out"), { code: "ETIMEDOUT" });
      finish(timedOut);
      started?.abort(timedOut);
    }, timeoutMs);

    agent.dispatch(request, {
      onRequestStart(controller) {
        started = controller;
        if (timedOut) controller.abort(timedOut);
      },
      onResponseStart(_, code, headers) {
        if (code >= 200) status = code;
        if (code >= 400) retryAfter = [headers["retry-after"]].flat()[0];
      },
      onResponseData(controller, chunk) {
        bytes += chunk.length;
        if (bytes <= MAX_ANSWER_BYTES) body.push(chunk);
        else controller.abort(new Error("the answer is too long"));
      },
      onResponseEnd: () => finish(),
      onResponseError: (_, error) => finish(error),
    });
  });
}

// The protocol has no word for a redirect. Like a 4xx, it is the receiver turning the request away.
function failureOfStatus(status: number): Failure | null {
  if (status < 300) return null;
  return status < 500 ? "http_4xx" : "http_5xx";
}

function failureOfError(error: NodeJS.ErrnoException | undefined): Failure {
  const code = String(error?.code);
  if (/TIMEOUT|TIMEDOUT/.test(code)) return "timeout";
  return /TLS|SSL|CERT|SIGNATURE|ISSUER|EPROTO|INVALID_CA/.test(code) ? "tls_error" : "connection_refused";
}
