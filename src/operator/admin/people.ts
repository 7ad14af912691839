import { sql } from "kysely";
import { offboard } from "../../auth/offboard.ts";
import { Invites } from "../../auth/sign-in/invites.ts";
import { SignIns } from "../../auth/sign-in/sign-ins.ts";
import type { OutsideSettings } from "../../config/auth.ts";
import type { Core } from "../../core.ts";
import type { Member } from "../../feed/access/holder.ts";
import type { Members } from "../../feed/access/members.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { Store } from "../../store/store.ts";
import { counted, reasonOf } from "../finding.ts";
import { type Db, type Filter, type Listing, PAGE_ROWS, select } from "../query.ts";
import { notAMember } from "../remedies.ts";
import { standings } from "../subscriptions.ts";

/** Every way in that one user id has. */
export interface PersonRecord {
  subject: string;
  /** What their sign-in or linked account calls them. */
  name: string | null;
  /** Keys and connected clients that have not ended, with those that are suspended. */
  connections: number;
  /** Of all that they have, how much is suspended. */
  suspended: number;
  subscriptions: number;
  browsers: number;
  codes: number;
  accounts: number;
  lastUsedAt: number | null;
}

/** In the order of their ids. Here `filter.before` is how many people to skip. */
export function findPeople(store: Store, filter: Filter, now: number): Listing<PersonRecord> {
  const { subject = null, state = null, before = 0 } = filter;
  const query = (db: Db) => sql<PersonRecord>`
    SELECT subject, max(name) AS name, max(lastUsedAt) AS lastUsedAt,
      total(what = 'connection') AS connections, total(what = 'subscription') AS subscriptions,
      total(what = 'browser') AS browsers, total(what = 'code') AS codes, total(what = 'account') AS accounts,
      count(suspendedAt) AS suspended
    FROM (
      SELECT subject, iif(revokedAt IS NULL, 'connection', NULL) AS what, NULL AS name, lastUsedAt,
        iif(revokedAt IS NULL, suspendedAt, NULL) AS suspendedAt FROM connections
      UNION ALL SELECT subject, 'subscription', NULL, NULL, NULL FROM ${standings(db, now)} WHERE overAt IS NULL
      UNION ALL SELECT subject, 'browser', name, NULL, suspendedAt FROM signIns WHERE expiresAt > ${now}
      UNION ALL SELECT subject, 'code', NULL, NULL, suspendedAt FROM invites WHERE usedBy IS NULL AND expiresAt > ${now}
      UNION ALL SELECT subject, 'account', name, NULL, suspendedAt FROM accounts
    )
    WHERE subject = coalesce(${subject}, subject)
    GROUP BY subject
    HAVING CASE ${state} WHEN 'suspended' THEN suspended WHEN 'linked' THEN accounts WHEN 'invited' THEN codes ELSE 1 END
    ORDER BY CAST(subject AS INTEGER), subject LIMIT ${PAGE_ROWS + 1} OFFSET ${before}`;
  const rows = select(store, query);
  return { items: rows.slice(0, PAGE_ROWS), older: rows.length > PAGE_ROWS ? before + PAGE_ROWS : undefined };
}

/** As in "2 connections, 1 signed-in browser and 1 unused code". It is empty for someone who has no way in. */
export function accessInWords(person: PersonRecord | undefined, outside?: OutsideSettings): string {
  const counts = {
    connection: person?.connections,
    subscription: person?.subscriptions,
    "signed-in browser": person?.browsers,
    "unused code": person?.codes,
    "linked account": person?.accounts,
  };
  const parts = Object.entries(counts).flatMap(([noun, count]) => (count ? counted(count, noun) : []));
  // These cannot be counted: a token is unknown here until it is used.
  if (outside) parts.push(`any token that ${outside.issuer} has issued to them`);
  return new Intl.ListFormat("en-GB").format(parts);
}

/** For an action that needs a member. Unless the host confirms one, it throws a UsageError that begins with `undone`. */
export async function requireMember(members: Members, subject: string, undone: string): Promise<Member> {
  const member =
    subject &&
    (await members.find(subject).catch((error) => {
      throw new UsageError(`${undone}, since the host cannot say who "${subject}" is: ${reasonOf(error)}`);
    }));
  if (member) return member;
  const { text, remedy } = notAMember(subject);
  throw new UsageError(`${undone}. ${text} ${remedy}`);
}

export type PeopleParts = Pick<Core, "settings" | "store" | "members" | "connections" | "accounts" | "clock">;

/** Makes a one-time sign-in code. */
export async function invite(
  { store, members, accounts, clock }: PeopleParts,
  subject: string,
  hours?: number,
): Promise<string> {
  accounts.requireKnownHolder(subject);
  const { since } = await requireMember(members, subject, "No code was made");
  return new Invites(store, clock).create(subject, { since, hours });
}

/** Ends everything that a person has, and says what that was. It does not need the host. */
export function offboardPerson(parts: PeopleParts, subject: string): string {
  const { store, clock, settings } = parts;
  const [person] = findPeople(store, { subject }, clock.now()).items;
  const had = accessInWords(person, settings.auth.outside);
  // Done even if they seem to have nothing: a code that was just used is not counted, and can still be sent again.
  offboard(parts, { invites: new Invites(store, clock), signIns: new SignIns(store, clock) }, subject);
  if (!had) throw new UsageError(`"${subject}" has nothing to end. Is that their user id?`);
  // A command cannot see whether an embedding host signs people in, so it always warns of that.
  const caveat = `While they have an account in ${settings.name}, they can sign in again wherever that takes no code: with a token, an identity provider or ${settings.name}'s own sign-in.`;
  const doubt = person ? "" : " Nothing else is known here under that user id, so check it.";
  return `Offboarded "${subject}": ended ${had}.${doubt} ${caveat}`;
}
