import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import type { Occurrence } from "../../feed/event.ts";
import { serveLocally } from "../common/loopback.ts";
import { sendRequest } from "../common/mcp-client.ts";

const PATIENCE_MS = 20_000;

/** A subscriber as an agent's platform would run it: an MCP client, and a receiver that checks signatures. */
export class Agent {
  readonly received: Occurrence[] = [];
  readonly #secret = `whsec_${randomBytes(32).toString("base64")}`;
  readonly #arrivals = new EventEmitter();
  readonly receiver = serveLocally(async (request, response) => {
    try {
      const headers = request.headers as Record<string, string>;
      const body = new Webhook(this.#secret).verify(await text(request), headers);
      const { challenge } = body as { challenge?: string };
      response.end(challenge);
      if (challenge) return;
      this.received.push(body as Occurrence);
      this.#arrivals.emit("event");
    } catch {
      response.writeHead(401).end();
    }
  });
  #server = { endpoint: "", key: "" };

  async subscribe(endpoint: string, key: string, name: string): Promise<void> {
    this.#server = { endpoint, key };
    const { url } = await this.receiver;
    await this.#call("events/subscribe", { name, delivery: { mode: "webhook", url, secret: this.#secret } });
  }

  /** The first event that it gets, or the one at `index`. */
  async event(index = 0): Promise<Occurrence> {
    while (this.received.length <= index)
      await once(this.#arrivals, "event", { signal: AbortSignal.timeout(PATIENCE_MS) });
    return this.received[index] as Occurrence;
  }

  /** What the tool returned, or nothing if it refused. */
  async callTool(name: string, input: object): Promise<Record<string, unknown> | undefined> {
    const result = await this.#call("tools/call", { name, arguments: input });
    return (result as { structuredContent?: Record<string, unknown> }).structuredContent;
  }

  async #call(method: string, params: Parameters<typeof sendRequest>[3]): Promise<unknown> {
    const response = await sendRequest(this.#server.endpoint, this.#server.key, method, params);
    const { result, error } = (await response.json()) as { result?: unknown; error?: { message: string } };
    if (error) throw new Error(`${method} failed: ${error.message}`);
    return result;
  }
}
