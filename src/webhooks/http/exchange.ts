import type { IncomingHttpHeaders } from "node:http";
import type { Dispatcher } from "undici";
import type { Failure } from "../../store/delivery-states.ts";
import { AddressRefused } from "./address-guard.ts";

/** More than any challenge needs. Past it we hang up, so an endless answer costs nothing. */
const MAX_ANSWER_BYTES = 16_384;

export interface ReceiverAnswer {
  /** null if no answer came. */
  status: number | null;
  /** null for a 2xx. */
  failure: Failure | null;
  body: Buffer[];
  /** Why the address guard would not connect. */
  refused?: string;
  /** The `Retry-After` header. */
  retryAfter?: string;
  /** What broke the exchange off, if anything did. */
  error?: Error;
}

/** Follows one POST to its answer. One deadline covers connecting, sending and the whole answer. */
export class Exchange implements Dispatcher.DispatchHandler {
  readonly #body: Buffer[] = [];
  readonly #deadline: NodeJS.Timeout;
  #status: number | null = null;
  #retryAfter: string | undefined;
  #bytes = 0;
  #controller: Dispatcher.DispatchController | undefined;
  #timedOut: Error | undefined;

  constructor(
    timeoutMs: number,
    private readonly resolve: (answer: ReceiverAnswer) => void,
  ) {
    this.#deadline = setTimeout(() => this.#timeOut(), timeoutMs);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#timedOut) controller.abort(this.#timedOut);
  }

  onResponseStart(_: unknown, status: number, headers: IncomingHttpHeaders): void {
    if (status < 200) return;
    this.#status = status;
    if (status >= 400) this.#retryAfter = [headers["retry-after"]].flat()[0];
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.#bytes += chunk.length;
    if (this.#bytes <= MAX_ANSWER_BYTES) this.#body.push(chunk);
    else controller.abort(new Error("the answer is too long"));
  }

  onResponseEnd(): void {
    this.#finish();
  }

  onResponseError(_: unknown, error: Error): void {
    this.#finish(error);
  }

  #timeOut(): void {
    this.#timedOut = Object.assign(new Error("timed out"), { code: "ETIMEDOUT" });
    this.#finish(this.#timedOut);
    this.#controller?.abort(this.#timedOut);
  }

  #finish(error?: Error): void {
    clearTimeout(this.#deadline);
    const status = this.#status;
    this.resolve({
      status,
      failure: status === null ? failureOfError(error) : failureOfStatus(status),
      body: this.#body,
      refused: error instanceof AddressRefused ? error.message : undefined,
      retryAfter: this.#retryAfter,
      error,
    });
  }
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
