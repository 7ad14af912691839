/**
 * After an edit of the query, a row may differ from the snapshot because the app changed it, or because the new
 * query shows it another way. The earlier query is a witness: asked for that row now, it still agrees with the
 * snapshot unless the app has changed it. So one comparison takes in the edit, and misses nothing that happens meanwhile.
 *
 * Say that `WHERE open` is taken out, and tickets 3 and 900 are not in the snapshot. The earlier query returns only
 * 900, which is therefore new. Ticket 3 is taken in without an event.
 */
import { messageOf } from "../../runtime/errors.ts";
import type { Table } from "../../source/table.ts";
import { CommitFailure, type Sweep } from "../sweep.ts";
import type { Definition, RowDetection } from "./checkpoint.ts";
import type { Judge } from "./judge.ts";
import { pagesOf } from "./reader.ts";

export interface Witness {
  table: Table;
  judge: Judge;
}

/**
 * Does something with an earlier definition, and says whether that could be done. It is given up only if it fails
 * twice while the present one runs, so that a passing fault does not cost the changes that are due.
 */
export async function withEarlier(
  { logger, kind, signal }: Sweep,
  { version }: Definition,
  use: (earlier: RowDetection) => Promise<unknown>,
): Promise<boolean> {
  const present = kind.detect as RowDetection;
  for (let attempt = 0; attempt < 2 && present.earlier && version !== undefined; attempt++) {
    try {
      await use(present.earlier(version));
      return true;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof CommitFailure) throw error;
      logger.warn(
        { event: kind.name, error: messageOf(error) },
        "the query from before the edit does not run",
      );
    }
    await (present.table?.describe() ?? pagesOf(present.read(undefined)).next());
  }
  return false;
}
