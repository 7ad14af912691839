import { LRUCache } from "lru-cache";
import type { Dispatcher } from "undici";
import { type Clock, MINUTE, SECOND } from "../../runtime/clock.ts";
import type { Logger } from "../../runtime/logger.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import type { Resolver } from "../../runtime/resolver.ts";
import { createGuardedAgent, targetOf } from "./address-guard.ts";
import { Exchange, type ReceiverAnswer } from "./exchange.ts";
import { ProxyFailed } from "./proxy.ts";
import { sign } from "./signature.ts";

/** Parsing a URL for every delivery took a fortieth of the sender's time. */
const PARSED_URLS = 500;

interface SignedMessage {
  subscriptionId: string;
  url: string;
  /** Each one signs. There are two while a secret is being rotated. */
  secrets: string[];
  id: string;
  body: string;
}

interface Parts {
  clock: Clock;
  resolver: Resolver;
  logger: Logger;
  trustedOrigins: string[];
  proxy?: string;
  timeoutSeconds: number;
}

/** Signs and POSTs, on guarded keep-alive connections. It never follows a redirect. */
export class WebhookClient {
  readonly #pooled: Dispatcher;
  readonly #unpooled: Dispatcher;
  readonly #timeoutMs: number;
  readonly #closing = new AbortController();
  readonly #targets = new LRUCache({ max: PARSED_URLS, memoMethod: targetOf });
  /** The errors of sockets that had carried an answer before. */
  readonly #staleErrors = new WeakSet<Error>();
  readonly #warnings: RateLimit;

  constructor(private readonly parts: Parts) {
    const { resolver, trustedOrigins, proxy, timeoutSeconds, clock } = parts;
    this.#timeoutMs = timeoutSeconds * SECOND;
    this.#warnings = new RateLimit({ burst: 1, perSecond: SECOND / MINUTE }, clock);
    const { signal } = this.#closing;
    const guard = { resolver, trustedOrigins, proxy, connectTimeoutMs: this.#timeoutMs, signal };
    this.#unpooled = createGuardedAgent({ ...guard, keepAlive: false });
    this.#pooled = createGuardedAgent({
      ...guard,
      onConnect: (socket) =>
        socket.prependListener("error", (error) => socket.bytesRead > 0 && this.#staleErrors.add(error)),
    });
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Never rejects. */
  post(message: SignedMessage, { onNewConnection = false } = {}): Promise<ReceiverAnswer> {
    const { origin, path } = this.#targets.memo(message.url);
    const request = { origin, path, method: "POST", headers: this.#headers(message), body: message.body };
    return new Promise((resolve) => {
      const exchange = new Exchange(this.#timeoutMs, (answer) => {
        if (answer.error instanceof ProxyFailed) this.#warnOfProxy(answer.error);
        resolve(answer);
      });
      (onNewConnection ? this.#unpooled : this.#pooled).dispatch(request, exchange);
    });
  }

  /**
   * Whether a POST met a kept-alive connection that the receiver had just closed. That says nothing of the
   * receiver's health, so the caller posts again `onNewConnection`.
   */
  metStaleConnection({ status, failure, error }: ReceiverAnswer): boolean {
    return status === null && failure !== "timeout" && error !== undefined && this.#staleErrors.has(error);
  }

  /** Drops every connection. Posts under way resolve as failures. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.#pooled.destroy(), this.#unpooled.destroy()]);
  }

  // Clients and the delivery log hear only "connection_refused", which would send the operator to the receiver.
  #warnOfProxy({ message }: ProxyFailed): void {
    if (!this.isClosed && this.#warnings.take("proxy"))
      this.parts.logger.warn({ error: message }, "webhooks.proxy gave no connection");
  }

  #headers({ subscriptionId, secrets, id, body }: SignedMessage): Record<string, string> {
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
