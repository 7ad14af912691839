import { HTTPError } from "h3";
import { digest, randomToken } from "../runtime/tokens.ts";
import type { Connection, Connections, NewConnection } from "./connections.ts";

const KEY_PREFIX = "wk_";

export type NewKey = Pick<NewConnection, "role" | "subject" | "tools" | "acts" | "asks" | "label" | "since">;

/** Only the key's hash is stored, so this is the one time that it can be read. */
export function createKey(
  connections: Connections,
  details: NewKey,
): { key: string; connection: Connection } {
  const key = KEY_PREFIX + randomToken(32);
  return { key, connection: connections.create({ ...details, kind: "key", keyHash: digest(key) }) };
}

/** The live connection that a presented key stands for. */
export function useKey(connections: Connections, key: string): Connection | undefined {
  const connection = key.startsWith(KEY_PREFIX) ? connections.findByKeyHash(digest(key)) : undefined;
  if (connection?.revokedAt !== null) return undefined;
  connections.markUsed(connection);
  return connection;
}

export function bearerToken(request: Request): string | undefined {
  return request.headers.get("authorization")?.match(/^Bearer +(\S+)$/i)?.[1];
}

/** Guards a route that takes only keys of these roles. The first is the one to make for it. */
export function requireKey(
  connections: Connections,
  request: Request,
  ...roles: Connection["role"][]
): Connection {
  const connection = useKey(connections, bearerToken(request) ?? "");
  if (connection && roles.includes(connection.role)) return connection;
  const message = `This needs a key as a bearer token. Make one with: wakeline keys create --${roles[0]}`;
  throw new HTTPError({ status: connection ? 403 : 401, message, headers: { "www-authenticate": "Bearer" } });
}
