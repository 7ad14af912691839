// What clients publish on their own sites: a description of themselves, as ChatGPT does, and their keys.
//
// oidc-provider can fetch both, but not well enough. When it cannot reach a description it answers `invalid_client`, on
// which clients discard their tokens. It refuses a new key for a minute, and trusts a withdrawn one until a signature fails.
import { compactVerify, createLocalJWKSet } from "jose";
import { LRUCache } from "lru-cache";
import { expiry, MINUTE, type MonotonicClock } from "../../../runtime/clock.ts";
import { RateLimit } from "../../../runtime/rate-limit.ts";
import { invalidClient, isUnavailable } from "../errors.ts";
import {
  type ClientDescription,
  type KeySet,
  keySetSchema,
  methodsOf,
  parseClient,
} from "./client-metadata.ts";
import type { FetchDocument } from "./fetch-document.ts";

const FRESH_MS = 5 * MINUTE;
const MAX_CACHED = 200;
const MAX_URL_LENGTH = 2000;
// Anyone can send a bad signature, and each one makes us look for a newer key.
const REFETCHES = { burst: 5, perSecond: 1 };

type Cached<Value> = { value: Value; isOld(): boolean };

export class Published {
  readonly #descriptions = new LRUCache<string, Cached<Promise<ClientDescription>>>({ max: MAX_CACHED });
  readonly #keySets = new LRUCache<string, Cached<KeySet>>({ max: MAX_CACHED });
  readonly #refetches: RateLimit;

  constructor(
    private readonly clock: MonotonicClock,
    private readonly fetchDocument: FetchDocument,
    /** The description that was stored when the client last got a token. It stands in while its site is down. */
    private readonly lastGood: (url: string) => ClientDescription | undefined,
  ) {
    this.#refetches = new RateLimit(REFETCHES, clock);
  }

  description(url: string): Promise<ClientDescription> {
    const known = this.#descriptions.get(url);
    if (known && !known.isOld()) return known.value;
    const value = this.#fetchDescription(url).catch((error) => {
      const lastGood = isUnavailable(error) && this.lastGood(url);
      if (lastGood) return lastGood;
      this.#descriptions.delete(url);
      throw error;
    });
    this.#descriptions.set(url, { value, isOld: expiry(this.clock, FRESH_MS) });
    return value;
  }

  /** The keys to check `assertion` against. They are fetched again if they are old or none of them signed it. */
  async keys(clientId: string, url: string, assertion: string): Promise<KeySet> {
    const known = this.#keySets.get(url);
    const fits = known !== undefined && (await isSignedBy(known.value, assertion));
    if (fits && !known.isOld()) return known.value;
    if (known && !fits && !this.#refetches.take(url)) return known.value;
    try {
      const value = keySetSchema.safeParse(await this.fetchDocument(clientId, url)).data;
      if (!value) throw invalidClient(`${url} is not a key set`);
      this.#keySets.set(url, { value, isOld: expiry(this.clock, FRESH_MS) });
      return value;
    } catch (error) {
      if (fits && isUnavailable(error)) return known.value;
      throw error;
    }
  }

  async #fetchDescription(url: string): Promise<ClientDescription> {
    if (!isPlainUrl(url))
      throw invalidClient("client_id must be a URL with a path, and no fragment, user name or dot segment");
    const document = await this.fetchDocument(url, url);
    const client = parseClient(document);
    if ((document as { client_id?: unknown }).client_id !== url)
      throw invalidClient(`${url} names another client_id`);
    if (!methodsOf(client).some((method) => method === "none" || method === "private_key_jwt"))
      throw invalidClient(
        `${url} must allow the method none or private_key_jwt, since it can hold no secret`,
      );
    return client;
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

function isPlainUrl(text: string): boolean {
  if (text.length > MAX_URL_LENGTH || !URL.canParse(text)) return false;
  const { origin, pathname, search } = new URL(text);
  return pathname !== "/" && text === origin + pathname + search;
}
