import type { ClientMetadata } from "oidc-provider";
import { type Clock, DAY } from "../../runtime/clock.ts";
import type { Store } from "../../store/store.ts";
import { type ClientDescription, keySetSchema } from "./client-metadata.ts";
import { type ClientStore, createClientStore } from "./client-store.ts";
import { DocumentClients, isDocumentUrl } from "./document-clients.ts";
import { OAuthError } from "./errors.ts";
import { createDocumentFetcher, type FetchDocument, type Guard } from "./fetch-document.ts";
import { RegisteredClients } from "./registered-clients.ts";

// Counted from its last token, and far longer than a refresh token lasts, so no grant outlives its client.
const KEEP_USED_MS = 365 * DAY;

/** Every OAuth client, whichever way it made itself known. */
export class Clients {
  readonly registered: RegisteredClients;
  readonly #documents: DocumentClients;
  readonly #store: ClientStore;
  readonly #fetchDocument: FetchDocument;

  constructor(store: Store, clock: Clock, guard: Guard, registrationKey: string) {
    this.#store = createClientStore(store, clock);
    this.registered = new RegisteredClients(this.#store, clock, registrationKey);
    this.#fetchDocument = createDocumentFetcher(guard, this.#store.hasGrant);
    this.#documents = new DocumentClients(this.#store, clock, this.#fetchDocument);
  }

  async find(id: string, signed: boolean): Promise<ClientMetadata | undefined> {
    const client = await this.#describe(id);
    return client && this.#kindOf(id).metadata(id, client, signed);
  }

  async fetchKeys(id: string, url: string): Promise<object> {
    const keys = keySetSchema.safeParse(await this.#fetchDocument(id, url));
    if (!keys.success) throw new OAuthError(400, "invalid_client", `${url} is not a key set`);
    return keys.data;
  }

  /** Called whenever a client is given a code or a refresh token. */
  async keep(id: string): Promise<void> {
    const client = await this.#describe(id);
    if (client) await this.#store.save(id, client, KEEP_USED_MS);
  }

  async #describe(id: string): Promise<ClientDescription | undefined> {
    return this.#kindOf(id).find(id);
  }

  #kindOf(id: string): RegisteredClients | DocumentClients {
    return isDocumentUrl(id) ? this.#documents : this.registered;
  }
}
