import { compactVerify, createLocalJWKSet } from "jose";
import { LRUCache } from "lru-cache";
import { expiry, MINUTE, type MonotonicClock } from "../../../runtime/clock.ts";
import { RateLimit } from "../../../runtime/rate-limit.ts";
import { OAuthError } from "../errors.ts";
import { type KeySet, keySetSchema } from "./client-metadata.ts";
import type { FetchDocument } from "./fetch-document.ts";

const FRESH_MS = 5 * MINUTE;
const MAX_CACHED = 200;
// Anyone can send a bad signature, and each one makes us look for a newer key.
const REFETCHES = { burst: 5, perSecond: 1 };

/**
 * The keys that clients publish at a `jwks_uri`. oidc-provider can fetch these too, but then refuses a new key
 * for a minute, and trusts a withdrawn one until some signature fails.
 */
export class ClientKeys {
  readonly #known = new LRUCache<string, { keys: KeySet; isOld(): boolean }>({ max: MAX_CACHED });
  readonly #refetches: RateLimit;

  constructor(
    private readonly clock: MonotonicClock,
    private readonly fetchDocument: FetchDocument,
  ) {
    this.#refetches = new RateLimit(REFETCHES, clock);
  }

  /** The keys to check `assertion` against. They are fetched again if they are old or none of them signed it. */
  async find(clientId: string, url: string, assertion: string): Promise<KeySet> {
    const known = this.#known.get(url);
    const fits = known !== undefined && (await isSignedBy(known.keys, assertion));
    if (fits && !known.isOld()) return known.keys;
    if (known && !fits && !this.#refetches.take(url)) return known.keys;
    try {
      const keys = keySetSchema.safeParse(await this.fetchDocument(clientId, url)).data;
      if (!keys) throw new OAuthError(400, "invalid_client", `${url} is not a key set`);
      this.#known.set(url, { keys, isOld: expiry(this.clock, FRESH_MS) });
      return keys;
    } catch (error) {
      if (fits && error instanceof OAuthError && error.status === 503) return known.keys;
      throw error;
    }
  }
}

async function isSignedBy(keys: KeySet, assertion: string): Promise<boolean> {
  try {
    await compactVerify(assertion, createLocalJWKSet(keys));
    return true;
  } catch {
    return false;
  }
}
