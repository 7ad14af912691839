import { createHmac } from "node:crypto";
import type { ClientMetadata } from "oidc-provider";
import { DAY, type MonotonicClock } from "../../../runtime/clock.ts";
import { TokenBucket } from "../../../runtime/token-bucket.ts";
import { digest, randomToken } from "../../../runtime/tokens.ts";
import { type ClientDescription, providerMetadata } from "./client-metadata.ts";
import type { ClientStore } from "./client-store.ts";

const KEEP_UNUSED_MS = DAY;
const STORED_REGISTRATIONS = { burst: 100, perSecond: 1 / 60 };

/**
 * Clients that registered themselves (RFC 7591). Anyone may, and nothing tells one stranger from another, so
 * refusing past a limit would let one of them shut out the rest. Past the limit a registration is not stored:
 * it travels inside its own, longer, client id.
 */
export class RegisteredClients {
  readonly #stored: TokenBucket;

  constructor(
    private readonly clients: ClientStore,
    private readonly clock: MonotonicClock,
    private readonly key: string,
  ) {
    this.#stored = new TokenBucket(clock, () => STORED_REGISTRATIONS);
  }

  /** Returns the new client's id. */
  async register(client: ClientDescription): Promise<string> {
    const id = `client_${randomToken()}`;
    if (this.#stored.take()) {
      await this.clients.save(id, client, KEEP_UNUSED_MS);
      return id;
    }
    const contents = { client, expiresAt: this.clock.now() + KEEP_UNUSED_MS };
    const body = `${id}.${Buffer.from(JSON.stringify(contents)).toString("base64url")}`;
    return `${body}.${this.#sign("seal", body)}`;
  }

  find(id: string): ClientDescription | undefined {
    return this.clients.find(id) ?? this.#unseal(id);
  }

  /** A secret is derived from the id, so none is stored. */
  metadata(id: string, client: ClientDescription): ClientMetadata {
    const method = client.token_endpoint_auth_method ?? "client_secret_basic";
    const secret = { client_secret: this.#sign("secret", id), client_secret_expires_at: 0 };
    return {
      client_id: id,
      ...providerMetadata(client),
      token_endpoint_auth_method: method,
      ...(method.startsWith("client_secret") && secret),
    };
  }

  #unseal(sealed: string): ClientDescription | undefined {
    const [id, contents = "", seal = "", ...extra] = sealed.split(".");
    // Comparing digests tells a guesser nothing about the seal, however long it takes.
    if (extra.length > 0 || digest(seal) !== digest(this.#sign("seal", `${id}.${contents}`)))
      return undefined;
    const { client, expiresAt } = JSON.parse(Buffer.from(contents, "base64url").toString());
    return expiresAt > this.clock.now() ? client : undefined;
  }

  #sign(purpose: "seal" | "secret", text: string): string {
    return createHmac("sha256", this.key).update(`${purpose} ${text}`).digest("base64url");
  }
}
