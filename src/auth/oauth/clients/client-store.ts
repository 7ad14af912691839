import type { Clock } from "../../../runtime/clock.ts";
import type { Tables } from "../../../store/migrations/005-sign-in.ts";
import type { Params } from "../../../store/statement.ts";
import type { Store } from "../../../store/store.ts";
import type { ClientDescription } from "./client-metadata.ts";

export interface ClientStore {
  find(id: string): ClientDescription | undefined;
  save(id: string, client: ClientDescription, keepMs: number): Promise<unknown>;
  hasGrant(id: string): boolean;
}

export function createClientStore(store: Store, clock: Clock): ClientStore {
  const find = store.prepare((db, p: Params<{ id: string; now: number }>) =>
    db.selectFrom("oauthClients").select("metadata").where("id", "=", p.id).where("expiresAt", ">", p.now),
  );
  const save = store.prepare((db, p: Params<Tables["oauthClients"]>) =>
    db.replaceInto("oauthClients").values({ id: p.id, metadata: p.metadata, expiresAt: p.expiresAt }),
  );
  const liveGrant = store.prepare((db, p: Params<{ id: string }>) =>
    db
      .selectFrom("connections")
      .select("id")
      .where("kind", "=", "grant")
      .where("clientId", "=", p.id)
      .where("revokedAt", "is", null),
  );
  return {
    hasGrant: (id) => liveGrant.get({ id }) !== undefined,
    find(id) {
      const row = find.get({ id, now: clock.now() });
      return row && JSON.parse(row.metadata);
    },
    save: (id, client, keepMs) =>
      store.commit(() => save.run({ id, metadata: JSON.stringify(client), expiresAt: clock.now() + keepMs })),
  };
}
