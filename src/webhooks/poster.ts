import { LRUCache } from "lru-cache";
import type { Dispatcher } from "undici";
import { type Clock, SECOND } from "../runtime/clock.ts";
import type { Resolver } from "../runtime/resolver.ts";
import { createGuardedAgent, targetOf } from "./address-guard.ts";
import { type Answer, Exchange } from "./exchange.ts";
import { sign } from "./secret.ts";

/** Parsing a URL for every delivery took a fortieth of the sender's time. */
const PARSED_URLS = 500;

export interface Message {
  subscriptionId: string;
  url: string;
  /** Each one signs. There are two while a secret is being rotated. */
  secrets: string[];
  id: string;
  body: string;
}

/** Signs and POSTs, on guarded keep-alive connections. It never follows a redirect. */
export class Poster {
  readonly #agent: Dispatcher;
  readonly #timeoutMs: number;
  readonly #closing = new AbortController();
  readonly #targets = new LRUCache({ max: PARSED_URLS, memoMethod: targetOf });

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

  /** Never rejects. */
  post(message: Message): Promise<Answer> {
    const { origin, path } = this.#targets.memo(message.url);
    const request = { origin, path, method: "POST", headers: this.#headers(message), body: message.body };
    return new Promise((resolve) => this.#agent.dispatch(request, new Exchange(this.#timeoutMs, resolve)));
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
