import { sql } from "kysely";
import { offboard } from "../../auth/offboard.ts";
import { Invites } from "../../auth/sign-in/invites.ts";
import { SignIns } from "../../auth/sign-in/sign-ins.ts";
import type { OutsideSettings } from "../../config/auth.ts";
import type { Core } from "../../core.ts";
import { UsageError } from "../../runtime/errors.ts";
import { counted } from "../finding.ts";
import type { Filter } from "./records.ts";
import { type Listing, PAGE_ROWS } from "./scan.ts";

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

/** In the order of their ids. `before` is how many to pass over. */
export function findPeople({ store, clock }: Core, filter: Filter, before = 0): Listing<PersonRecord> {
  const { subject = null, state = null } = filter;
  const now = clock.now();
  const query = sql<PersonRecord>`
    SELECT subject, max(name) AS name, max(lastUsedAt) AS lastUsedAt,
      total(what = 'connection') AS connections, total(what = 'subscription') AS subscriptions,
      total(what = 'browser') AS browsers, total(what = 'code') AS codes, total(what = 'account') AS accounts,
      count(suspendedAt) AS suspended
    FROM (
      SELECT subject, iif(revokedAt IS NULL, 'connection', NULL) AS what, NULL AS name, lastUsedAt,
        iif(revokedAt IS NULL, suspendedAt, NULL) AS suspendedAt FROM connections
      UNION ALL SELECT subject, 'subscription', NULL, NULL, NULL FROM subscriptions WHERE endedAt IS NULL AND expiresAt > ${now}
        AND connectionId IN (SELECT id FROM connections WHERE revokedAt IS NULL)
      UNION ALL SELECT subject, 'browser', name, NULL, suspendedAt FROM signIns WHERE expiresAt > ${now}
      UNION ALL SELECT subject, 'code', NULL, NULL, suspendedAt FROM invites WHERE usedBy IS NULL AND expiresAt > ${now}
      UNION ALL SELECT subject, 'account', name, NULL, suspendedAt FROM accounts
    )
    WHERE subject = coalesce(${subject}, subject)
    GROUP BY subject
    HAVING CASE ${state} WHEN 'suspended' THEN suspended WHEN 'linked' THEN accounts WHEN 'invited' THEN codes ELSE 1 END
    ORDER BY CAST(subject AS INTEGER), subject LIMIT ${PAGE_ROWS + 1} OFFSET ${before}`;
  const rows = store.prepare((db) => ({ compile: () => query.compile(db) })).all();
  return { items: rows.slice(0, PAGE_ROWS), older: rows.length > PAGE_ROWS ? before + PAGE_ROWS : undefined };
}

/** As in "2 connections, 1 signed-in browser and 1 unused code". It is empty for someone who has no way in. */
export function accessInWords(person: PersonRecord | undefined, outside?: OutsideSettings): string {
  const { connections = 0, subscriptions = 0, browsers = 0, codes = 0, accounts = 0 } = person ?? {};
  const counts = {
    connection: connections,
    subscription: subscriptions,
    "signed-in browser": browsers,
    "unused code": codes,
    "linked account": accounts,
  };
  const parts = Object.entries(counts).flatMap(([noun, count]) => (count > 0 ? [counted(count, noun)] : []));
  // These cannot be counted: a token is unknown here until it is used.
  if (outside) parts.push(`any token that ${outside.issuer} has issued to them`);
  return new Intl.ListFormat("en-GB").format(parts);
}

/** Ends everything that a person has, and says what that was. It does not need the host. */
export function offboardPerson(core: Core, subject: string): string {
  const { store, clock, settings } = core;
  const [person] = findPeople(core, { subject }).items;
  const had = accessInWords(person, settings.auth.outside);
  // Also with nothing to count, since a code that was just used may still be repeated.
  offboard(core, { invites: new Invites(store, clock), signIns: new SignIns(store, clock) }, subject);
  if (!had) throw new UsageError(`"${subject}" has nothing to end. Is that their user id?`);
  // Said always, since a command cannot see whether an embedding host signs people in.
  const caveat = `While they have an account in ${settings.name}, they can sign in again wherever that takes no code: with a token, an identity provider or ${settings.name}'s own sign-in.`;
  const doubt = person ? "" : " Nothing else is known here under that user id, so check it.";
  return `Offboarded "${subject}": ended ${had}.${doubt} ${caveat}`;
}
