import type { Identify } from "../embedding.ts";
import type { Access } from "../feed/access/access.ts";
import type { Members } from "../feed/access/members.ts";
import type { Caller } from "../feed/caller.ts";
import type { Clock } from "../runtime/clock.ts";
import { idText } from "../source/ids.ts";
import { type Connection, type Connections, callerOf } from "./connections.ts";
import { vouchedConnection } from "./vouched.ts";

export interface HostCallerParts {
  connections: Connections;
  members: Members;
  access: Access;
  clock: Clock;
}

/** Asks the host who is calling, and keeps one connection for each subject and client that it names. */
export async function hostCaller(
  { connections, members, access, clock }: HostCallerParts,
  identify: () => ReturnType<Identify<never>>,
): Promise<Caller | undefined> {
  const identity = await access.ask(identify);
  // A caller with no subject must be refused, or it would count as a workspace key, which sees everything.
  const subject = idText(identity?.subject);
  if (!identity || !subject) return undefined;
  if (identity.expiresAt !== undefined && identity.expiresAt <= clock.now()) return undefined;

  const clientId = idText(identity.client) ?? null;
  const tools = identity.tools ? [...identity.tools].sort() : null;
  const known = (): Connection[] =>
    connections.ofSubject(subject).filter((one) => one.kind === "host" && one.clientId === clientId);
  const details = { kind: "host", role: "subject", subject, clientId, label: clientId, tools } as const;
  const connection = await vouchedConnection(members, known, () => connections.create(details));
  const rights = { tools, acts: tools ?? [] };
  connections.markVouched(connection, rights);
  const caller = callerOf(connection);
  return caller && { ...caller, ...rights, expiresAt: identity.expiresAt };
}
