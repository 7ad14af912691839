import { LRUCache } from "lru-cache";
import type { Adapter, AdapterFactory, AdapterPayload } from "oidc-provider";
import { InvalidGrant } from "oidc-provider/lib/helpers/errors.js";
import { Provider } from "oidc-provider/lib/provider.js";
import type { TokenKind } from "../../store/schema.ts";
import type { Connections } from "../connections.ts";
import type { Clients } from "./clients/clients.ts";
import { connectionIdOf } from "./grants.ts";
import { SCOPE } from "./metadata.ts";
import type { Tokens } from "./tokens.ts";

export const GRANTED_SCOPES = `${SCOPE} offline_access openid`;

const MAX_REMEMBERED_BYTES = 4 * 1024 * 1024;

export interface Storage {
  connections: Connections;
  tokens: Tokens;
  clients: Clients;
  resource: string;
}

const nothing = async (): Promise<undefined> => undefined;

const keepsNothing: Adapter = {
  upsert: nothing,
  find: nothing,
  findByUid: nothing,
  findByUserCode: nothing,
  consume: nothing,
  destroy: nothing,
  revokeByGrantId: nothing,
};

/** Where each of oidc-provider's models lives. It has no sessions: who is signed in is the pages' business. */
export function createAdapters(storage: Storage): AdapterFactory {
  const adapters: Record<string, Partial<Adapter>> = {
    AuthorizationCode: tokenAdapter("AuthorizationCode", storage),
    AccessToken: tokenAdapter("AccessToken", storage),
    RefreshToken: tokenAdapter("RefreshToken", storage),
    Grant: grantAdapter(storage),
    Client: {
      find: (id) =>
        storage.clients.find(id, Provider.ctx?.oidc.params?.client_assertion as string | undefined),
    },
    // Any stranger's request makes these two, so they are kept in memory and cannot fill the disk.
    Interaction: memoryAdapter(),
    ReplayDetection: memoryAdapter(),
  };
  return (model) => ({ ...keepsNothing, ...adapters[model] });
}

function tokenAdapter(kind: TokenKind, { tokens, clients }: Storage): Partial<Adapter> {
  return {
    // `jti` is the token itself. Without `iat` and `exp`, only our clock decides when it has expired.
    async upsert(token, { jti: _token, iat: _issued, exp: _expires, ...payload }) {
      await Promise.all([
        tokens.save(kind, token, payload.grantId as string, payload),
        kind !== "AccessToken" && clients.keep(payload.clientId as string),
      ]);
    },
    async find(token) {
      const found = tokens.find(kind, token);
      return found && { ...found.payload, jti: token, consumed: found.spent };
    },
    async consume(token) {
      // OAuthServer spends a refresh token, once its successors are stored.
      if (kind !== "AuthorizationCode") return;
      // Two exchanges of one code can both have found it unspent.
      if (!tokens.spend(token)) throw new InvalidGrant("code already used");
    },
    async destroy(token) {
      if (kind === "RefreshToken") tokens.endGrant(token, { isReplay: isReplay() });
      else tokens.remove(token);
    },
  };
}

/** oidc-provider ends a grant for two reasons: its client asked, or a spent code or token came back. */
function isReplay(): boolean {
  return Provider.ctx?.oidc.route !== "revocation";
}

/** A grant has no record of its own. It is whatever its connection is now. */
function grantAdapter({ connections, resource }: Storage): Partial<Adapter> {
  return {
    async find(id) {
      const connection = connections.find(connectionIdOf(id));
      if (connection?.revokedAt !== null) return undefined;
      return {
        jti: id,
        accountId: connection.subject as string,
        clientId: connection.clientId as string,
        openid: { scope: "openid offline_access" },
        resources: { [resource]: GRANTED_SCOPES },
      };
    },
    async destroy(id) {
      if (isReplay()) connections.revoke(connectionIdOf(id));
    },
  };
}

function memoryAdapter(): Partial<Adapter> {
  const payloads = new LRUCache<string, AdapterPayload>({
    maxSize: MAX_REMEMBERED_BYTES,
    sizeCalculation: (payload) => JSON.stringify(payload).length,
  });
  return {
    upsert: async (id, payload) => void payloads.set(id, payload),
    find: async (id) => payloads.get(id),
    destroy: async (id) => void payloads.delete(id),
  };
}
