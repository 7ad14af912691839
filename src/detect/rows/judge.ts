import { toJson } from "../../runtime/json.ts";
import type { Row } from "../../source/contract.ts";
import { keyColumns, type RowKey } from "../../source/detection.ts";
import { idText } from "../../source/ids.ts";
import { definitionOf, identityColumns, type RowDetection } from "./checkpoint.ts";

/** A row that the snapshot does not have as it is now. */
interface Difference {
  identity: string;
  value: string;
  /** What the snapshot has under the same identity. */
  before: string | undefined;
  /** It has been found absent since then. */
  hadLeft: boolean;
  /** After an edit, its value under each earlier query. What is still as before in one of those, the app did not change. */
  witnessed: string[];
}

export interface RowVerdict {
  /** One entry per event: the fields that it adds to the row. */
  events: Row[];
  /** Its scope columns have changed. */
  hasMoved: boolean;
  /** It is announced anew, under a key that the snapshot knows. */
  replaces: boolean;
  /** For a diff: the app has added or changed the row. An edit of the config alone does not count. */
  isChanged?: boolean;
}

/** What append and diff each decide for themselves. */
export interface Judge {
  /** The columns that `valueOf` keeps something of, besides those that an edit of the query would bring. */
  followed: string[];
  identityOf(row: Row): string;
  /** What a row is remembered as. */
  valueOf(row: Row): string;
  judge(difference: Difference): RowVerdict;
  /** The events of a row that has left. */
  onRemoval: Row[];
}

export function rowKeyOf(detection: Pick<RowDetection, "key">, row: Row): RowKey | undefined {
  const key = keyColumns(detection).map((column) => textOfId(row[column]));
  return key.every((part) => typeof part === "string") ? key : undefined;
}

/** What rows are remembered under: the meaning of their key, and of an append's cursor. */
export function identifier(detection: RowDetection): (row: Row) => string {
  const columns = identityColumns(definitionOf(detection));
  return (row) =>
    JSON.stringify(columns.map((column) => textOfId(meaningOf(detection, column, row[column]))));
}

export function meaningOf({ table }: RowDetection, column: string, value: unknown): unknown {
  return table && typeof value === "string" ? table.meaningOf(column, value) : value;
}

export function textOfId(value: unknown): string | undefined {
  return value instanceof Date ? (value.toJSON() ?? undefined) : idText(value);
}

/** Like `toJson`, for a row or a list. Its replacer triples the cost, and this runs for every row that is read. */
export function flatJson(values: Row | unknown[]): string {
  const needsReplacer = Object.values(values).some(
    (value) => typeof value === "bigint" || (typeof value === "object" && value !== null),
  );
  return needsReplacer ? toJson(values) : JSON.stringify(values);
}
