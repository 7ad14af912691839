import type { Clock } from "../../runtime/clock.ts";
import type { Rows } from "../../source/detection.ts";
import type { KeyRange, RowPage } from "../../source/table.ts";
import { STEP } from "../step.ts";
import type { Checkpoint } from "./checkpoint.ts";

/** Changes to a checkpoint. A key that is `undefined` is taken out of it. */
export type Changes = Partial<Checkpoint>;

export interface ReaderParts {
  lateMs: number;
  clock: Clock;
  checkpoint(): Checkpoint;
}

/** How one detection's rows are got from the host. Each method reads the checkpoint as it is at that time. */
export interface RowReader {
  /** Where the cursor stands as a transition begins. If it `carriesOn`, where it stood before still counts. */
  begin(carriesOn: boolean): Promise<Changes>;
  /** Before each sweep. */
  prepare?(): Promise<Changes>;
  read(range: KeyRange): AsyncIterable<RowPage>;
  /** After a complete comparison that began at `began`. */
  advance?(outcome: { began: number; hasLostRows: boolean }): Promise<Changes>;
  /** The rows at the cursor's end. The next look starts a little before the last that `take` has finished with. */
  look?(take: (page: RowPage) => Promise<boolean>): Promise<void>;
}

/** Reads all rows of a source in code, every time. */
export function wholeReader(read: () => Rows, checkpoint: () => Checkpoint): RowReader {
  return {
    async begin() {
      // After an edit the read is tried first, so that one which fails does not cost the snapshot.
      if (checkpoint()) for await (const _ of pagesOf(read())) break;
      return {};
    },
    read: () => pagesOf(read()),
  };
}

/** Whatever a source in code returned, in pages of a bounded size. */
export async function* pagesOf(rows: Rows): AsyncGenerator<RowPage> {
  const result = await rows;
  for await (const page of Array.isArray(result) ? [result] : result) {
    for (let start = 0; start < page.length; start += STEP) yield { rows: page.slice(start, start + STEP) };
  }
}
