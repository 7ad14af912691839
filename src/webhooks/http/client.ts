import { LRUCache } from "lru-cache";
import type { Dispatcher } from "undici";
import { MINUTE, SECOND } from "../../runtime/clock.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import type { WebhookParts } from "../parts.ts";
import { createGuardedAgent, targetOf } from "./address-guard.ts";
import { exchange, type ReceiverAnswer } from "./exchange.ts";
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

/** Signs and POSTs, on guarded keep-alive connections. It never follows a redirect. */
export class WebhookClient {
  readonly #pooled: Dispatcher;
  readonly #unpooled: Dispatcher;
  readonly #timeoutMs: number;
  readonly #closing = new AbortController();
  readonly #targets = new LRUCache({ max: PARSED_URLS, memoMethod: targetOf });
  /** The errors of sockets that had carried an answer before. */
  readonly #staleErrors = new WeakSet<Error>();

  constructor(private readonly parts: Pick<WebhookParts, "settings" | "clock" | "resolver" | "logger">) {
    const { settings, resolver, clock, logger } = parts;
    this.#timeoutMs = settings.webhooks.timeoutSeconds * SECOND;
    const warnings = new RateLimit({ burst: 1, perSecond: SECOND / MINUTE }, clock);
    // Clients and the delivery log hear only "connection_refused", which would send the operator to the receiver.
    const onProxyFailure = (error: string): void => {
      if (!this.isClosed && warnings.take("proxy"))
        logger.warn({ error }, "webhooks.proxy gave no connection");
    };
    const { signal } = this.#closing;
    const guard = {
      ...settings.webhooks,
      resolver,
      onProxyFailure,
      connectTimeoutMs: this.#timeoutMs,
      signal,
    };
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
    return exchange(onNewConnection ? this.#unpooled : this.#pooled, request, this.#timeoutMs);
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
