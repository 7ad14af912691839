import { sql } from "kysely";
import { LRUCache } from "lru-cache";
import { upTo } from "../../runtime/lru.ts";
import type { Row, Source, Subject } from "../contract.ts";
import { toIsoTime } from "../declared/time.ts";
import type { Result } from "./drivers/driver.ts";
import { type Fragment, type Host, orIfBadValue } from "./host.ts";
import { type Dialect, type ParsedSql, parameterNames } from "./parse.ts";
import { indexOfColumn, readable } from "./values.ts";

const SUBJECT = Symbol("subject");
const DETAILS = ["since", "name"];
const PLAIN_INTEGER = /^(0|-?[1-9]\d*)$/;
const ZEROS = "0".repeat(20);
const NOBODY = "2147480013";
/** PostgreSQL's error for comparing text with a column of another type. */
const NO_SUCH_OPERATOR = "42883";

/** A value that compares byte for byte, whatever the column's collation. PostgreSQL's default one does. */
const EXACTLY: Record<Dialect, (value: Fragment) => Fragment> = {
  sqlite: (value) => sql`(${value} COLLATE BINARY)`,
  postgres: (value) => sql`(${value}::text COLLATE "default")`,
  mysql: (value) => sql`(CONVERT(${value} USING utf8mb4) COLLATE utf8mb4_bin)`,
};

/** Whether a query returns a row for a subject. */
export function subjectTest(
  host: Host,
  query: ParsedSql,
  spell?: (subject: Fragment) => Fragment,
): (subject: Subject) => Promise<boolean> {
  const firstRow = subjectQuery(host, query, (bound) => sql`SELECT 1 WHERE EXISTS (${bound})`, spell);
  return async (subject) => (await firstRow(subject)) !== undefined;
}

/** The first row of a query about a subject. It is compiled once, since this is asked on every poll. */
function subjectQuery(
  host: Host,
  query: ParsedSql,
  wrap: (query: Fragment) => Fragment,
  spell: (subject: Fragment) => Fragment = (subject) => subject,
): (subject: Subject) => Promise<Result | undefined> {
  const [name = "subject"] = parameterNames(query);
  const compiled = host.compile(wrap(host.bind(query, { [name]: spell(sql`${SUBJECT}`) })));
  return async (subject) => {
    const parameters = compiled.parameters.map((value) => (value === SUBJECT ? subject : value));
    const result = await host.run({ sql: compiled.sql, parameters }, "access").catch(orIfBadValue(undefined));
    return result?.rows.length ? result : undefined;
  };
}

// The query may be a `SELECT *` over a join, so its other columns are not looked at.
function detailsIn(result: Result, timeZone: string | undefined): Row {
  const details: Row = {};
  for (const name of DETAILS) {
    const at = indexOfColumn(result, name);
    if (at < 0) continue;
    const value = readable(result.rows[0]?.[at]);
    // Otherwise a change of source.timeZone would change every member's `since`, as if each id had a new holder.
    details[name] = (result.columns[at]?.isZoned && toIsoTime(value, timeZone)) || value;
  }
  return details;
}

/**
 * Databases compare loosely: "07" finds user 7 everywhere, on MySQL so does "7abc", and "ANN" can find "ann".
 * A subject is exact text, so one that only passes for a member must not get that member's rights.
 */
export function membership(host: Host, query: ParsedSql): NonNullable<Source["isMember"]> {
  const isMysql = host.dialect === "mysql";
  const firstRow = subjectQuery(host, query, (bound) => (query.isLimited ? bound : sql`${bound} LIMIT 1`));
  const matches = subjectTest(host, query);
  const matchesExactly = subjectTest(host, query, EXACTLY[host.dialect]);
  const genuine = new LRUCache<string, true>(upTo(10_000));
  let isText = true;

  async function isSpelledAlike(subject: string): Promise<boolean> {
    try {
      return !isText || (await matchesExactly(subject));
    } catch (error) {
      if ((error as { code?: string }).code !== NO_SUCH_OPERATOR) throw error;
      isText = false;
      return true;
    }
  }

  async function isGenuine(subject: string): Promise<boolean> {
    // SQLite stops reading a number at a NUL.
    if (subject.includes("\0")) return false;
    // MySQL's default collation takes "7" for "７".
    if (PLAIN_INTEGER.test(subject)) return !isMysql || isSpelledAlike(subject);
    if ((isMysql && subject.endsWith(" ")) || !(await isSpelledAlike(subject))) return false;
    const number = numberIn(subject, isMysql);
    if (number === undefined) return true;
    // If the number with leading zeros matches too, the column is numeric and the subject is a misspelled id.
    // That shows nothing where the query matches any subject at all.
    const respelled = number.replace(/^-?/, `$&${ZEROS}`);
    return !(await matches(respelled)) || (await matches(NOBODY));
  }

  return async (subject) => {
    const found = await firstRow(subject);
    if (!found || !(genuine.has(subject) || (await isGenuine(subject)))) return false;
    genuine.set(subject, true);
    const details = detailsIn(found, host.timeZone);
    return Object.keys(details).length > 0 ? details : true;
  };
}

/** The number that a database could take this text for. MySQL takes any text for one. */
function numberIn(subject: string, isMysql: boolean): string | undefined {
  const text = subject.trim();
  if (!isMysql && Number.isNaN(Number(text.replaceAll("_", "").replace(/^[+-]/, "")))) return undefined;
  const plain = isMysql ? text : text.replaceAll("_", "");
  if (!isMysql && /^[+-]?0[xob]/i.test(plain))
    return plain.replace(/\w+/, (digits) => String(BigInt(digits)));
  const [, digits, rest] = /^\+?(-?\d+)(\.\d*[1-9]|(?:\.\d*)?e[+-]?\d)?/i.exec(plain) ?? [];
  return digits && !rest ? digits : String(Number.parseFloat(plain) || 0);
}
