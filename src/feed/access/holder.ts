// A subject is only an id, and ids pass to other people: SQLite reuses them, and a restore rewinds a sequence.
// So every credential (a key, a grant, a sign-in code, a signed-in browser, a linked token, a reader's
// remembered answers) is bound to one holder of its id.
//
// Where the host gives a member's `since`, the credential keeps that value, and works exactly while the host
// gives the same. Where it gives none, all that we can see is a subject leaving: their credentials are then
// suspended, and stay so until the operator resumes them. Credentials made later are not affected.
//
// Example: Bob is user 7 since Monday, and is deleted. Carol becomes user 7 on Friday. Bob's key says "Monday",
// so it opens nothing of hers. If a restore brings Bob back, his key works again.
import type { MemberDetails } from "../../source/contract.ts";
import { idText } from "../../source/ids.ts";

/** The host's `since` as text. It is "" while the host gives none at all, and "NULL" where it has none for this member. */
export type Since = string;

/** Whoever holds a subject's id. */
export type Member = { since: Since; name?: string };

/** Which holder a credential was made for, and when they were seen to be gone. `since` is null until there is one. */
export type Binding = { since: Since | null; suspendedAt: number | null };

/** A member of whom nothing more is known. */
export const SOMEBODY: Member = { since: "" };

export function memberFrom({ since, name }: MemberDetails): Member {
  const text = since instanceof Date ? since.toJSON() : idText(since);
  if (since != null && text === undefined)
    throw new TypeError("a member's since must be text, a number or a Date");
  return { since: since === undefined ? "" : text || "NULL", name: idText(name) };
}

export function tellsApart(since: Since | null): boolean {
  return Boolean(since) && since !== "NULL";
}

export function belongsTo({ since, suspendedAt }: Binding, member: Member | undefined): boolean {
  if (!member || differ(since, member.since)) return false;
  return suspendedAt === null || (tellsApart(since) && tellsApart(member.since));
}

/** Whether two credentials of one subject were made for the same person. */
export function isSamePerson(a: Binding, b: Binding): boolean {
  if (differ(a.since, b.since)) return false;
  return a.suspendedAt === b.suspendedAt || (tellsApart(a.since) && tellsApart(b.since));
}

/** What a binding becomes once the host has said who holds its id. Someone who was never a member has not left. */
export function bindingAfter(member: Member | undefined, binding: Binding, now: number): Binding {
  const { since, suspendedAt } = binding;
  if (belongsTo(binding, member)) return { since: member?.since || since || "", suspendedAt: null };
  return { since, suspendedAt: since === null ? null : (suspendedAt ?? now) };
}

function differ(a: Since | null, b: Since | null): boolean {
  return Boolean(a && b) && a !== b;
}
