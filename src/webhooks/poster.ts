import type { Dispatcher } from "undici";
import { type Clock, SECOND } from "../runtime/clock.ts";
import type { Resolver } from "../runtime/resolver.ts";
import type { Failure } from "../store/migrations/004-webhooks.ts";
import { AddressRefused, createGuardedAgent } from "./address-guard.ts";
import { sign } from "./secret.ts";

/** More than any challenge needs. Past it we hang up, so an endless answer costs nothing. */
const MAX_ANSWER_BYTES = 16_384;

export interface Message {
  subscriptionId: string;
  url: string;
  /** Each one signs. There are two while a secret is being rotated. */
  secrets: string[];
  id: string;
  body: string;
}

export interface Answer {
  /** null if no answer came. */
  status: number | null;
  /** null for a 2xx. */
  failure: Failure | null;
  body: Buffer[];
  /** Why the address guard would not connect. */
  refused?: string;
}

/** Signs and POSTs, on guarded keep-alive connections. It never follows a redirect. */
export class Poster {
  readonly #agent: Dispatcher;
  readonly #timeoutMs: number;
  readonly #closing = new AbortController();

  constructor(
    private readonly parts: {
      clock: Clock;
      resolver: Resolver;
      trustedOrigins: string[];
      timeoutSeconds: number;
    },
  ) {
    this.#timeoutMs = parts.timeoutSeconds * SECOND;
    const { signal } = this.#closing;
    this.#agent = createGuardedAgent({ ...parts, connectTimeoutMs: this.#timeoutMs, signal });
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Never rejects. One deadline covers connecting, sending and the whole answer. */
  post(message: Message): Promise<Answer> {
    const { origin, pathname, search } = new URL(message.url);
    const request = {
      origin,
      path: pathname + search,
      method: "POST",
      headers: this.#headers(message),
      body: message.body,
    };
    return new Promise((resolve) => {
      const body: Buffer[] = [];
      let status: number | null = null;
      let bytes = 0;
      let exchange: Dispatcher.DispatchController | undefined;
      let timedOut: Error | undefined;

      const finish = (error?: Error): void => {
        clearTimeout(deadline);
        const refused = error instanceof AddressRefused ? error.message : undefined;
        resolve({
          status,
          failure: status === null ? failureOfError(error) : failureOfStatus(status),
          body,
          refused,
        });
      };
      const deadline = setTimeout(() => {
        timedOut = Object.assign(new Error("timed out"), { code: "ETIMEDOUT" });
        finish(timedOut);
        exchange?.abort(timedOut);
      }, this.#timeoutMs);

      this.#agent.dispatch(request, {
        onRequestStart(controller) {
          exchange = controller;
          if (timedOut) controller.abort(timedOut);
        },
        onResponseStart(_, code) {
          if (code >= 200) status = code;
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

  /** Drops every connection. Posts under way resolve as failures. */
  close(): Promise<void> {
    this.#closing.abort();
    return this.#agent.destroy();
  }

  #headers({ subscriptionId, secrets, id, body }: Message): Record<string, string> {
    const timestamp = String(Math.floor(this.parts.clock.now() / SECOND));
    return {
      "content-type": "application/json",
      "user-agent": "wakeline",
      "webhook-id": id,
      "webhook-timestamp": timestamp,
      "webhook-signature": secrets.map((secret) => sign(secret, id, timestamp, body)).join(" "),
      "x-mcp-subscription-id": subscriptionId,
    };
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
