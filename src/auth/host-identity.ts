import { isDeepStrictEqual } from "node:util";
import type { Access } from "../feed/access.ts";
import type { Caller } from "../feed/caller.ts";
import type { Awaitable } from "../source/contract.ts";
import { idText } from "../source/ids.ts";
import type { Connections } from "./connections.ts";

/** A caller whom an embedding host vouches for. */
export interface HostIdentity {
  /** The host's own stable user id. */
  subject: string | number | bigint;
  /** Tells one subject's connections apart: an OAuth client's id, or a name for the token. Never a secret. */
  client?: string;
  /** The tools that this caller may use, and so the events that it is offered. Default: all. */
  tools?: readonly string[];
  /** Milliseconds since 1970. No lease or stream outlasts it. */
  expiresAt?: number;
}

/** Returns nothing for a request that the host does not accept. If it throws, the caller is told to try again. */
export type Identify<Request> = (request: Request) => Awaitable<HostIdentity | null | undefined>;

/** Asks the host who is calling, and keeps one connection for each subject and client that it names. */
export async function hostCaller(
  { connections, access }: { connections: Connections; access: Access },
  identify: () => ReturnType<Identify<never>>,
): Promise<Caller | undefined> {
  const identity = await access.ask(identify);
  // Without this, a missing subject would pass for a workspace key's.
  const subject = idText(identity?.subject);
  if (!identity || !subject) return undefined;

  const clientId = identity.client ?? null;
  const tools = identity.tools ? [...identity.tools].sort() : null;
  const connection =
    connections
      .ofSubject(subject)
      .find((known) => known.kind === "host" && known.clientId === clientId && known.revokedAt === null) ??
    connections.create({ kind: "host", role: "subject", subject, clientId, label: clientId, tools });
  // Webhooks go out with no request at hand, so they follow what the host said last.
  if (!isDeepStrictEqual(connection.tools, tools)) connections.setTools(connection.id, tools);
  connections.markUsed(connection);
  return { connectionId: connection.id, subject, tools, clientId, expiresAt: identity.expiresAt };
}
