import { LRUCache } from "lru-cache";
import type { ClientMetadata } from "oidc-provider";
import { expiry, MINUTE, type MonotonicClock } from "../../../runtime/clock.ts";
import { OAuthError } from "../errors.ts";
import { type ClientDescription, parseClient, providerMetadata } from "./client-metadata.ts";
import type { ClientStore } from "./client-store.ts";
import type { FetchDocument } from "./fetch-document.ts";

const FRESH_MS = 5 * MINUTE;
const MAX_CACHED = 200;
const MAX_URL_LENGTH = 2000;

export function isDocumentUrl(clientId: string): boolean {
  return /^https?:\/\//.test(clientId);
}

/**
 * Clients whose id is the URL of their metadata, as ChatGPT's is. oidc-provider can fetch these too, but when
 * it cannot reach one it answers `invalid_client`, on which clients discard their tokens.
 */
export class DocumentClients {
  readonly #recent = new LRUCache<string, { client: Promise<ClientDescription>; isOld(): boolean }>({
    max: MAX_CACHED,
  });

  constructor(
    private readonly clients: ClientStore,
    private readonly clock: MonotonicClock,
    private readonly fetchDocument: FetchDocument,
  ) {}

  find(url: string): Promise<ClientDescription> {
    const recent = this.#recent.get(url);
    if (recent && !recent.isOld()) return recent.client;
    const client = this.#fetch(url).catch((error) => {
      const lastGood = error.status === 503 && this.clients.find(url);
      if (lastGood) return lastGood;
      this.#recent.delete(url);
      throw error;
    });
    this.#recent.set(url, { client, isOld: expiry(this.clock, FRESH_MS) });
    return client;
  }

  /** A client that lists both methods, as ChatGPT does, may use either. `signed` says which this request uses. */
  metadata(url: string, client: ClientDescription, signed: boolean): ClientMetadata {
    const methods = methodsOf(client);
    const mustSign = !methods.includes("none") || (signed && methods.includes("private_key_jwt"));
    return {
      client_id: url,
      ...providerMetadata(client),
      token_endpoint_auth_method: mustSign ? "private_key_jwt" : "none",
    };
  }

  async #fetch(url: string): Promise<ClientDescription> {
    const invalid = (problem: string): OAuthError => new OAuthError(400, "invalid_client", problem);
    if (!isPlainUrl(url))
      throw invalid("client_id must be a URL with a path, and no fragment, user name or dot segment");
    const document = await this.fetchDocument(url, url);
    const client = parseClient(document);
    if ((document as { client_id?: unknown }).client_id !== url)
      throw invalid(`${url} names another client_id`);
    if (!methodsOf(client).some((method) => method === "none" || method === "private_key_jwt")) {
      throw invalid(`${url} must allow the method none or private_key_jwt, since it can hold no secret`);
    }
    return client;
  }
}

function methodsOf(client: ClientDescription): string[] {
  return client.token_endpoint_auth_methods_supported ?? [client.token_endpoint_auth_method ?? "none"];
}

function isPlainUrl(text: string): boolean {
  if (text.length > MAX_URL_LENGTH || !URL.canParse(text)) return false;
  const { origin, pathname, search } = new URL(text);
  return pathname !== "/" && text === origin + pathname + search;
}
