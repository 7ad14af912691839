import type { Row } from "../../source/contract.ts";
import type { Rows } from "../../source/detection.ts";
import type { DigestedRange, KeyRange, RowPage } from "../../source/table.ts";
import { STEP } from "../sweep.ts";
import type { Checkpoint } from "./checkpoint.ts";

/** Changes to a checkpoint. A key that is `undefined` is taken out of it. */
export type Changes = Partial<Checkpoint>;

/** How one detection's rows are got from the host. Each method reads the checkpoint as it is at that time. */
export interface RowReader {
  /** Runs the query, and returns where a baseline that begins now stands. */
  begin(): Promise<Changes>;
  /** Before a comparison. When `layout` changes, the ranges are cut anew. */
  prepare(): Promise<Changes>;
  /** Asked only about ranges whose pages came with digests. */
  digests(ranges: DigestedRange[]): AsyncIterable<bigint> | bigint[];
  read(range: KeyRange): AsyncIterable<RowPage>;
  /** The rows with a NULL key, unless `read` has them. */
  unkeyed(): AsyncIterable<Row[]> | Row[][];
  /** After a complete comparison that began at `began`. */
  advance(outcome: { began: number; hasLostRows: boolean }): Promise<Changes>;
  /** For an append with a cursor: its rows of the last few minutes. */
  recent?(): AsyncIterable<RowPage>;
  /** With `recent`: where a baseline stands to which all of those are news. */
  carryOn?(): Changes;
  /** The rows at the cursor's end. The next look starts after those that `take` has finished with. */
  look?(take: (page: RowPage) => Promise<boolean>): Promise<void>;
}

/** Reads all rows of a source in code, every time. */
export function wholeReader(read: () => Rows, checkpoint: () => Checkpoint): RowReader {
  return {
    async begin() {
      // Only an edit has something to lose by a query that does not run.
      if (checkpoint()) for await (const _ of pagesOf(read())) break;
      return {};
    },
    prepare: async () => ({ layout: "whole" }),
    digests: () => [],
    read: () => pagesOf(read()),
    unkeyed: () => [],
    advance: async () => ({}),
  };
}

/** Whatever a source in code returned, in pages of a bounded size. */
export async function* pagesOf(rows: Rows): AsyncIterable<RowPage> {
  const result = await rows;
  for await (const page of Array.isArray(result) ? [result] : result) {
    for (let start = 0; start < page.length; start += STEP) yield { rows: page.slice(start, start + STEP) };
  }
}
