// A store of format 6 holds a few kinds of value as they were read then. The difference must not pass for a change.
import { toJson } from "../../runtime/json.ts";
import { keyColumns } from "../../source/detection.ts";
import { STEP, type Sweep } from "../sweep.ts";
import { definitionOf, type RowDetection } from "./checkpoint.ts";

const LONG_INTEGER = /"(-?\d{16,})"/g;

/** Whether this could be one value: an array or hstore that was text, a `char(n)` padded, or JSON with rounded integers. */
export function isRespelled(before: unknown, after: unknown): boolean {
  if (typeof before === "string" && typeof after === "string") return unpadded(before) === after;
  if (typeof before === "string") return typeof after === "object" && after !== null;
  const rounded = (value: unknown) =>
    toJson(value).replace(LONG_INTEGER, (_, digits) => String(Number(digits)));
  return rounded(before) === rounded(after);
}

/** Takes the padding of `char(n)` columns out of the keys of the rows that were seen. */
export async function unpadKeys(sweep: Sweep, detection: RowDetection): Promise<void> {
  const { snapshot } = sweep;
  const columns = [...new Set([...keyColumns(detection), definitionOf(detection).cursor ?? []].flat())];
  const padded = (await detection.table?.padded(columns)) ?? [];
  if (padded.length === 0) return;
  for (
    let rows = snapshot.after("[", STEP);
    rows.length > 0;
    rows = snapshot.after(rows.at(-1)?.key ?? "", STEP)
  ) {
    await sweep.commit(() => {
      for (const { id, key, value, rangeId } of rows) {
        const parts: string[] = JSON.parse(key);
        const plain = JSON.stringify(
          parts.map((part, at) => (padded.includes(columns[at] ?? "") ? unpadded(part) : part)),
        );
        if (plain === key) continue;
        snapshot.remove(id);
        snapshot.add(plain, value, rangeId);
      }
    });
  }
}

function unpadded(text: string): string {
  return text.replace(/(?<! ) +$/, "");
}
