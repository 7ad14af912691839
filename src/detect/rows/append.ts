import { digest } from "../../runtime/tokens.ts";
import { type EventKind, scopeEntries } from "../../source/catalog.ts";
import { type AppendDetection, keyColumns } from "../../source/detection.ts";
import type { Snapshot } from "../snapshot.ts";
import { flatJson, identifier, type Judge, meaningOf, textOfId } from "./judge.ts";

/** 66 bits tell a row from the one that had its key before. */
const DIGEST_LENGTH = 11;

/**
 * An append reports each key once, and once more for each new value of its cursor. Of a row it keeps only a
 * digest, its scope columns and its `since`. The digest recognises a row that leaves and returns.
 */
export function appendJudge(kind: EventKind, detection: AppendDetection, snapshot: Snapshot): Judge {
  const { cursor, since = "" } = detection;
  const scopeColumns = scopeEntries(kind.scope).map(([, column]) => column);
  const hasOwnCursor = cursor !== undefined && !keyColumns(detection).includes(cursor);
  // Tagged with the column, so that a value kept from an earlier `since` column is ignored.
  const sinceMark = `\n${digest(since).slice(0, 3)}`;
  const sinceIn = (value: string): unknown => meaningOf(detection, since, value.split(sinceMark)[1] || null);
  const scopeIn = (value: string): unknown => value.slice(DIGEST_LENGTH).split("\n")[0];

  /** A few of the values that a row had under its earlier cursors. */
  function earlierValues(identity: string): string[] {
    const sameKey = `${JSON.stringify(JSON.parse(identity).slice(0, -1)).slice(0, -1)},`;
    return snapshot.after(sameKey, 8).flatMap((seen) => (seen.key.startsWith(sameKey) ? seen.value : []));
  }

  return {
    followed: since ? [since] : [],
    identityOf: identifier(detection),
    valueOf: (row) =>
      digest(flatJson(Object.values(row))).slice(0, DIGEST_LENGTH) +
      flatJson(scopeColumns.map((column) => row[column])).slice(1, -1) +
      (since && sinceMark + (textOfId(row[since]) ?? "")),
    judge({ identity, value, before, hadLeft, witnessed }) {
      const earlier = before === undefined ? (hasOwnCursor ? earlierValues(identity) : []) : [before];
      const hasMoved = earlier.some((one) => scopeIn(one) !== scopeIn(value));
      if (before === undefined) return { events: [{}], hasMoved, replaces: earlier.length > 0 };
      const isAnother = (now: string): boolean =>
        (hadLeft && now.slice(0, DIGEST_LENGTH) !== before.slice(0, DIGEST_LENGTH)) ||
        (sinceIn(before) !== null && sinceIn(now) !== null && sinceIn(before) !== sinceIn(now));
      const replaces = [value, ...witnessed].every(isAnother);
      return { events: replaces ? [{}] : [], hasMoved, replaces };
    },
    onRemoval: [],
  };
}
