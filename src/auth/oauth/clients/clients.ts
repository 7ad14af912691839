import type { ClientMetadata } from "oidc-provider";
import { DAY, type MonotonicClock } from "../../../runtime/clock.ts";
import type { Store } from "../../../store/store.ts";
import { ClientKeys } from "./client-keys.ts";
import { type ClientStore, createClientStore } from "./client-store.ts";
import { DocumentClients, isDocumentUrl } from "./document-clients.ts";
import { createDocumentFetcher, type Guard } from "./fetch-document.ts";
import { RegisteredClients } from "./registered-clients.ts";

// Counted from its last token, and far longer than a refresh token lasts, so no grant outlives its client.
const KEEP_USED_MS = 365 * DAY;

/** Every OAuth client, whichever way it made itself known. */
export class Clients {
  readonly registered: RegisteredClients;
  readonly #documents: DocumentClients;
  readonly #store: ClientStore;
  readonly #keys: ClientKeys;

  constructor(store: Store, clock: MonotonicClock, guard: Guard, registrationKey: string) {
    this.#store = createClientStore(store, clock);
    this.registered = new RegisteredClients(this.#store, clock, registrationKey);
    const fetchDocument = createDocumentFetcher(guard, this.#store.hasGrant);
    this.#documents = new DocumentClients(this.#store, clock, fetchDocument);
    this.#keys = new ClientKeys(clock, fetchDocument);
  }

  /** `assertion` is the signed JWT with which this request authenticates, if it has one. */
  async find(id: string, assertion: string | undefined): Promise<ClientMetadata | undefined> {
    const client = await this.#kindOf(id).find(id);
    const metadata = client && this.#kindOf(id).metadata(id, client, assertion !== undefined);
    if (!assertion || !metadata?.jwks_uri || metadata.token_endpoint_auth_method !== "private_key_jwt")
      return metadata;
    return {
      ...metadata,
      jwks_uri: undefined,
      jwks: await this.#keys.find(id, metadata.jwks_uri, assertion),
    };
  }

  /** Called whenever a client is given a code or a refresh token. */
  async keep(id: string): Promise<void> {
    const client = await this.#kindOf(id).find(id);
    if (client) await this.#store.save(id, client, KEEP_USED_MS);
  }

  #kindOf(id: string): RegisteredClients | DocumentClients {
    return isDocumentUrl(id) ? this.#documents : this.registered;
  }
}
