import type { ClientMetadata } from "oidc-provider";
import { type Clock, DAY } from "../../runtime/clock.ts";
import type { Store } from "../../store/store.ts";
import type { ClientDescription } from "./client-metadata.ts";
import { type ClientStore, createClientStore } from "./client-store.ts";
import { DocumentClients, isDocumentUrl } from "./document-clients.ts";
import type { Guard } from "./fetch-document.ts";
import { RegisteredClients } from "./registered-clients.ts";

// Counted from its last token, and far longer than a refresh token lasts, so no grant outlives its client.
const KEEP_USED_MS = 365 * DAY;

/** Every OAuth client, whichever way it made itself known. */
export class Clients {
  readonly registered: RegisteredClients;
  readonly #documents: DocumentClients;
  readonly #store: ClientStore;

  constructor(store: Store, clock: Clock, guard: Guard, registrationKey: string) {
    this.#store = createClientStore(store, clock);
    this.registered = new RegisteredClients(this.#store, clock, registrationKey);
    this.#documents = new DocumentClients(this.#store, clock, guard);
  }

  async find(id: string, signed: boolean): Promise<ClientMetadata | undefined> {
    const client = await this.#describe(id);
    return client && this.#kindOf(id).metadata(id, client, signed);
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
