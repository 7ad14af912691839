import { createHmac } from "node:crypto";
import type { ClientMetadata } from "oidc-provider";
import { DAY, type MonotonicClock } from "../../../runtime/clock.ts";
import { TokenBucket } from "../../../runtime/token-bucket.ts";
import { digest, randomToken } from "../../../runtime/tokens.ts";
import type { Store } from "../../../store/store.ts";
import { above, is } from "../../../store/table.ts";
import { type ClientDescription, isDocumentUrl, methodOf, providerMetadata } from "./client-metadata.ts";
import { createDocumentFetcher, type Guard } from "./fetch-document.ts";
import { Published } from "./published.ts";

const KEEP_UNUSED_MS = DAY;
// Counted from its last token, and far longer than a refresh token lasts, so no grant outlives its client.
const KEEP_USED_MS = 365 * DAY;
const STORED_REGISTRATIONS = { burst: 100, perSecond: 1 / 60 };

/** Every OAuth client. Its id is the URL of a document that describes it, or else it has registered (RFC 7591). */
export class Clients {
  readonly #published: Published;
  readonly #registrations: TokenBucket;

  constructor(
    private readonly store: Store,
    private readonly clock: MonotonicClock,
    guard: Guard,
    /** Derives client secrets, and signs the registrations that are not stored. */
    private readonly key: string,
  ) {
    const hasGrant = (clientId: string): boolean =>
      store.table("connections").find({ kind: "grant", clientId, revokedAt: is(null) }) !== undefined;
    this.#published = new Published(clock, createDocumentFetcher(guard, hasGrant), (id) => this.#stored(id));
    this.#registrations = new TokenBucket(clock, () => STORED_REGISTRATIONS);
  }

  /**
   * Returns the new client's id. Anyone may register, and nothing tells one stranger from another, so refusing past a
   * limit would let one of them shut out the rest. Past the limit a registration is signed into the id, and not stored.
   */
  async register(client: ClientDescription): Promise<string> {
    const id = `client_${randomToken()}`;
    if (this.#registrations.take()) {
      await this.#save(id, client, KEEP_UNUSED_MS);
      return id;
    }
    const contents = { client, expiresAt: this.clock.now() + KEEP_UNUSED_MS };
    const body = `${id}.${Buffer.from(JSON.stringify(contents)).toString("base64url")}`;
    return `${body}.${this.#sign("seal", body)}`;
  }

  /** `assertion` is the signed JWT with which this request authenticates, if it has one. */
  async find(id: string, assertion: string | undefined): Promise<ClientMetadata | undefined> {
    const client = await this.#describe(id);
    const metadata = client && this.metadata(id, client, assertion !== undefined);
    if (!assertion || !metadata?.jwks_uri || metadata.token_endpoint_auth_method !== "private_key_jwt")
      return metadata;
    const jwks = await this.#published.keys(id, metadata.jwks_uri, assertion);
    return { ...metadata, jwks_uri: undefined, jwks };
  }

  /** A client as oidc-provider takes it. A secret is derived from the id, so none is stored. */
  metadata(id: string, client: ClientDescription, isSigned = false): ClientMetadata {
    const method = methodOf(id, client, isSigned);
    const secret = { client_secret: this.#sign("secret", id), client_secret_expires_at: 0 };
    return {
      client_id: id,
      ...providerMetadata(client),
      token_endpoint_auth_method: method,
      ...(method.startsWith("client_secret") && secret),
    };
  }

  /** Called whenever a client is given a code or a refresh token. */
  async keep(id: string): Promise<void> {
    const client = await this.#describe(id);
    if (client) await this.#save(id, client, KEEP_USED_MS);
  }

  async #describe(id: string): Promise<ClientDescription | undefined> {
    return isDocumentUrl(id) ? this.#published.description(id) : (this.#stored(id) ?? this.#signedInto(id));
  }

  #stored(id: string): ClientDescription | undefined {
    const row = this.store.table("oauthClients").find({ id, expiresAt: above(this.clock.now()) });
    return row && JSON.parse(row.metadata);
  }

  #save(id: string, client: ClientDescription, keepMs: number): Promise<void> {
    const row = { id, metadata: JSON.stringify(client), expiresAt: this.clock.now() + keepMs };
    return this.store.commit(() => this.store.table("oauthClients").upsert(row));
  }

  #signedInto(longId: string): ClientDescription | undefined {
    const [id, contents = "", seal = "", ...extra] = longId.split(".");
    // Digests are compared, so that the time which that takes tells a guesser nothing about the signature.
    if (extra.length > 0 || digest(seal) !== digest(this.#sign("seal", `${id}.${contents}`)))
      return undefined;
    const { client, expiresAt } = JSON.parse(Buffer.from(contents, "base64url").toString());
    return expiresAt > this.clock.now() ? client : undefined;
  }

  #sign(purpose: "seal" | "secret", text: string): string {
    return createHmac("sha256", this.key).update(`${purpose} ${text}`).digest("base64url");
  }
}
