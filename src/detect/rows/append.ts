import { digest } from "../../runtime/tokens.ts";
import { type EventKind, scopeEntries } from "../../source/catalog.ts";
import { type AppendDetection, keyColumns } from "../../source/detection.ts";
import type { Snapshot } from "../snapshot.ts";
import { flatJson, type Judge, textOfId } from "./judge.ts";

/** 66 bits tell a row from the one that had its key before. */
const DIGEST_LENGTH = 11;
/** How many of a key's earlier cursors are looked at, to see whether its row has moved. */
const EARLIER_CURSORS = 8;

/**
 * An append reports each key once, and once more for each new value of its cursor. Of a row it keeps only a
 * digest, to know it if it leaves and returns, and its scope columns, to see it move.
 */
export function appendJudge(kind: EventKind, detection: AppendDetection, snapshot: Snapshot): Judge {
  const { cursor } = detection;
  const ownCursor = cursor !== undefined && !keyColumns(detection).includes(cursor) ? cursor : undefined;
  const scopeColumns = scopeEntries(kind.scope).map(([, column]) => column);
  // A row from a store of format 6 has an empty value.
  const differsInScope = (before: string, value: string): boolean =>
    before !== "" && before.slice(DIGEST_LENGTH) !== value.slice(DIGEST_LENGTH);

  function movedWithCursor(identity: string, value: string): boolean {
    const sameKey = `${JSON.stringify(JSON.parse(identity).slice(0, -1)).slice(0, -1)},`;
    return snapshot
      .after(sameKey, EARLIER_CURSORS)
      .some((seen) => seen.key.startsWith(sameKey) && differsInScope(seen.value, value));
  }

  return {
    identityOf: (row, key) => JSON.stringify(ownCursor ? [...key, textOfId(row[ownCursor]) ?? null] : key),
    valueOf: (row) =>
      digest(flatJson(Object.values(row))).slice(0, DIGEST_LENGTH) +
      flatJson(scopeColumns.map((column) => row[column])).slice(1, -1),
    judge({ identity, value, before, hadLeft, baseline, isNews }) {
      const isReported = (before === undefined || hadLeft) && (isNews || !baseline);
      const mayHaveMoved = isReported && ownCursor !== undefined && scopeColumns.length > 0;
      return {
        events: isReported ? [{}] : [],
        hasMoved:
          before === undefined
            ? mayHaveMoved && movedWithCursor(identity, value)
            : differsInScope(before, value),
      };
    },
    onRemoval: [],
  };
}
