import { z } from "zod";
import type { Core } from "../core.ts";
import type { Caller } from "../feed/caller.ts";
import { needsOfScope } from "../feed/inquiry.ts";
import { parseParams } from "../feed/refusal.ts";
import { toJson } from "../runtime/json.ts";
import type { Row, Tool } from "../source/contract.ts";

export const ROW_LIMIT = 100;
/** Rows of others that one call may pass over. A query that needs more should narrow by `:subject`. */
const SCAN_LIMIT = 100_000;
const MAX_RESULT_CHARACTERS = 4_000_000;

export const rowsSchema = z.object({
  rows: z.array(z.record(z.string(), z.unknown())),
  rowLimit: z.int().describe("The most rows that one call returns"),
  truncated: z.boolean().describe("Whether there may be more rows. Narrow the call to see them"),
});

export function inputSchemaOf(tool: Tool): z.ZodObject {
  return (tool.input ?? z.object({})).strict();
}

/** Runs a source's tool and keeps the rows that the caller holds. Hidden rows do not count toward the limit. */
export async function runReadTool(
  { access }: Core,
  { subject }: Caller,
  tool: Tool,
  args: unknown,
): Promise<z.output<typeof rowsSchema>> {
  const input = parseParams(inputSchemaOf(tool), args, "arguments");
  const pages = pagesOf(() => tool.run(input, { subject }));
  const rows: Row[] = [];
  const result = (truncated: boolean): z.output<typeof rowsSchema> => ({
    rows,
    rowLimit: ROW_LIMIT,
    truncated,
  });
  let characters = 0;
  try {
    for (let scanned = 0; scanned < SCAN_LIMIT; ) {
      const { done, value: page } = await access.ask(() => pages.next());
      if (done) return result(false);
      scanned += page.length;
      const held = await access.inquire().keepHeld(subject, page, (row) => needsOfScope(tool.scope, row));
      for (const row of held) {
        if (rows.length === ROW_LIMIT || characters > MAX_RESULT_CHARACTERS) return result(true);
        const json = toJson(row);
        characters += json.length;
        rows.push(JSON.parse(json));
      }
    }
    return result(true);
  } finally {
    pages.return().catch(() => {});
  }
}

async function* pagesOf(run: () => ReturnType<Tool["run"]>): AsyncGenerator<Row[], void> {
  const rows = await run();
  if (Array.isArray(rows)) yield rows;
  else yield* rows;
}
