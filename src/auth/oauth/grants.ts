// A person has one connection for each client, and a consent sets what that connection may do. So consenting
// again, twice by a double click, or on a second device never leaves a forgotten connection that still delivers.
//
// Each consent also begins a grant: a code and the tokens that descend from it. A grant has no rights of its own.
// It only lets one install of the client in, and can be signed out without the others.
//
// Example: Ada connects one client on her laptop with tickets and invoices, then on her phone with tickets alone.
// Both stay signed in and her watch on tickets goes on. Her watch on invoices ends, whichever of them made it.
import { isSamePerson } from "../../feed/access/holder.ts";
import type { Credential } from "../../feed/access/members.ts";
import { randomToken } from "../../runtime/tokens.ts";
import type { Connection, Connections, Rights } from "../connections.ts";

interface Client {
  id: string;
  name: string;
}

/** A person's live connections through our OAuth server, oldest first. */
export function consentsOf(connections: Connections, person: Credential): Connection[] {
  return connections
    .ofSubject(person.subject)
    .filter((one) => one.kind === "grant" && one.revokedAt === null && one.suspendedAt === null)
    .filter((one) => isSamePerson(one, person));
}

/** Inside a transaction: gives a person's connection to a client exactly these rights. Returns a new grant's id. */
export function beginGrant(
  connections: Connections,
  person: Credential,
  client: Client,
  rights: Rights,
): string {
  const { subject, since } = person;
  // Version 0.1.0 made a connection at each consent, so a store may hold several.
  const earlier = consentsOf(connections, person).filter(({ clientId }) => clientId === client.id);
  for (const { id } of earlier) connections.setRights(id, rights);
  const details = { kind: "grant", role: "subject", subject, since, label: client.name } as const;
  const { id } = earlier.at(-1) ?? connections.create({ ...details, clientId: client.id, ...rights });
  return `${id}.${randomToken(9)}`;
}

export function connectionIdOf(grantId: string): string {
  return grantId.replace(/\..*/, "");
}
