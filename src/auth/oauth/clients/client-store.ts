import type { Clock } from "../../../runtime/clock.ts";
import type { Store } from "../../../store/store.ts";
import { above, is } from "../../../store/table.ts";
import type { ClientDescription } from "./client-metadata.ts";

export interface ClientStore {
  find(id: string): ClientDescription | undefined;
  save(id: string, client: ClientDescription, keepMs: number): Promise<unknown>;
  hasGrant(id: string): boolean;
}

export function createClientStore(store: Store, clock: Clock): ClientStore {
  const [clients, connections] = [store.table("oauthClients"), store.table("connections")];
  return {
    hasGrant: (clientId) => connections.find({ kind: "grant", clientId, revokedAt: is(null) }) !== undefined,
    find(id) {
      const row = clients.find({ id, expiresAt: above(clock.now()) });
      return row && JSON.parse(row.metadata);
    },
    save: (id, client, keepMs) =>
      store.commit(() =>
        clients.upsert({ id, metadata: JSON.stringify(client), expiresAt: clock.now() + keepMs }),
      ),
  };
}
