import type { Members } from "../feed/access/members.ts";
import type { Connection } from "./connections.ts";

/**
 * The connection for a subject whom the host or an outside issuer names at each request. `known` lists the subject's
 * connections with this client. A new holder of the id gets a new connection, and so none of the last holder's watches.
 */
export async function vouchedConnection<Created extends Connection | undefined>(
  members: Members,
  known: () => Connection[],
  create: () => Created,
): Promise<Connection | Created> {
  const live = (): Connection[] => known().filter(({ revokedAt }) => revokedAt === null);
  const active = (): Connection | undefined => live().findLast(({ suspendedAt }) => suspendedAt === null);
  const last = active() ?? live().at(-1);
  if (!last) return create();
  if (last.suspendedAt === null) return last;

  // If the same person is back, this lifts the suspension of their connections.
  for (const connection of live()) await members.confirm(connection);
  const isHeld = await members.find(last.subject as string);
  return active() ?? (isHeld ? create() : last);
}
