import type { Identify } from "../api.ts";
import type { Access } from "../feed/access.ts";
import type { Caller } from "../feed/caller.ts";
import type { Clock } from "../runtime/clock.ts";
import { idText } from "../source/ids.ts";
import type { Connections } from "./connections.ts";

/** Asks the host who is calling, and keeps one connection for each subject and client that it names. */
export async function hostCaller(
  { connections, access, clock }: { connections: Connections; access: Access; clock: Clock },
  identify: () => ReturnType<Identify<never>>,
): Promise<Caller | undefined> {
  const identity = await access.ask(identify);
  // Without this, a missing subject would pass for a workspace key's.
  const subject = idText(identity?.subject);
  if (!identity || !subject) return undefined;
  if (identity.expiresAt !== undefined && identity.expiresAt <= clock.now()) return undefined;

  const clientId = idText(identity.client) ?? null;
  const tools = identity.tools ? [...identity.tools].sort() : null;
  const connection =
    connections
      .ofSubject(subject)
      .find((known) => known.kind === "host" && known.clientId === clientId && known.revokedAt === null) ??
    connections.create({ kind: "host", role: "subject", subject, clientId, label: clientId, tools });
  connections.markVouched(connection, tools);
  return { connectionId: connection.id, subject, tools, clientId, expiresAt: identity.expiresAt };
}
