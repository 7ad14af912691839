import { toJson } from "../../runtime/json.ts";
import type { Row } from "../../source/contract.ts";
import { keyColumns, type RowKey } from "../../source/detection.ts";
import { idText } from "../../source/ids.ts";
import type { Baseline, RowDetection } from "./checkpoint.ts";

/** A row that the snapshot does not have as it is now. */
export interface Difference {
  row: Row;
  identity: string;
  value: string;
  /** What the snapshot has under the same identity. */
  before: string | undefined;
  /** A comparison has found it absent since then. */
  hadLeft: boolean;
  /** Set where the row's range is read for the first time. */
  baseline: Baseline | undefined;
  /** Whether the cursor says that it came after the baseline began. */
  isNews: boolean;
}

export interface RowVerdict {
  /** One entry per event: the fields that it adds to the row. */
  events: Row[];
  /** Its scope columns have changed. */
  hasMoved: boolean;
  /** It is another row than the one that had its key before. */
  replaces?: boolean;
}

/** What append and diff each decide for themselves. */
export interface Judge {
  /** What a row is remembered under. */
  identityOf(row: Row, key: RowKey): string;
  /** What it is remembered as. */
  valueOf(row: Row): string;
  judge(difference: Difference): RowVerdict;
  /** The events of a row that has left. */
  onRemoval: Row[];
}

export function rowKeyOf(detection: Pick<RowDetection, "key">, row: Row): RowKey | undefined {
  const key = keyColumns(detection).map((column) => textOfId(row[column]));
  return key.every((part) => typeof part === "string") ? key : undefined;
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
