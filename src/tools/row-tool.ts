import { z } from "zod";
import type { Access } from "../feed/access/access.ts";
import { needsOfScope } from "../feed/access/check.ts";
import { SECOND } from "../runtime/clock.ts";
import { within } from "../runtime/deadline.ts";
import { messageOf } from "../runtime/errors.ts";
import { toJson } from "../runtime/json.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Awaitable, Row, Subject, Tool, ToolContext } from "../source/contract.ts";
import { type CallResult, outcomeUnknown, success, ToolRefusal } from "./result.ts";

export const ROW_LIMIT = 100;
/** The most rows that one call looks through for those that the caller may see. A query that needs more should narrow by `:subject`. */
const SCAN_LIMIT = 100_000;
const MAX_RESULT_CHARACTERS = 4_000_000;
const WRITE_TIMEOUT_MS = 30 * SECOND;

export const rowsSchema = z.object({
  rows: z.array(z.record(z.string(), z.unknown())),
  rowLimit: z.int().describe("The most rows that one call returns"),
  truncated: z.boolean().describe("Whether there may be more rows. Narrow the call to see them"),
});

export function contextOf(subject: Subject): ToolContext {
  return {
    subject,
    refuse(reason) {
      throw new ToolRefusal(reason);
    },
  };
}

/** Runs a tool that writes, once. Its scope has been checked, and `confirmRight` may throw. */
export async function runWritingTool(
  logger: Logger,
  subject: Subject,
  tool: Tool,
  input: Row,
  confirmRight: () => void,
): Promise<CallResult> {
  confirmRight();
  const write = async (): Promise<Row[]> => {
    const rows: Row[] = [];
    for await (const page of pagesOf(async () => (await tool.run(input, contextOf(subject))) ?? []))
      rows.push(...page);
    return JSON.parse(toJson(rows.slice(0, ROW_LIMIT)));
  };
  try {
    const rows = await within(WRITE_TIMEOUT_MS, write());
    return rows ? success({ rows }) : outcomeUnknown("no answer in time");
  } catch (error) {
    if (error instanceof ToolRefusal) throw error;
    logger.error({ error: messageOf(error) }, "a tool that writes failed");
    return outcomeUnknown("the tool failed");
  }
}

/** Runs a tool that reads, and keeps the rows that the caller holds. Hidden rows do not count toward the limit. */
export async function runReadingTool(
  access: Access,
  subject: Subject,
  tool: Tool,
  input: Row,
): Promise<CallResult> {
  const pages = pagesOf(() => tool.run(input, contextOf(subject)));
  const rows: Row[] = [];
  const result = (truncated: boolean): CallResult => success({ rows, rowLimit: ROW_LIMIT, truncated });
  let characters = 0;
  try {
    for (let scanned = 0; scanned < SCAN_LIMIT; ) {
      const next = await access.ask(() => pages.next().catch(ifRefusal));
      if (next instanceof ToolRefusal) throw next;
      const { done, value: page } = next;
      if (done) return result(false);
      scanned += page.length;
      const held = await access.newCheck().keepHeld(subject, page, (row) => needsOfScope(tool.scope, row));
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

// A refusal is an answer, and must not count as the host failing to give one.
function ifRefusal(error: unknown): ToolRefusal {
  if (error instanceof ToolRefusal) return error;
  throw error;
}

async function* pagesOf(run: () => Awaitable<Row[] | AsyncIterable<Row[]>>): AsyncGenerator<Row[], void> {
  const rows = await run();
  if (Array.isArray(rows)) yield rows;
  else yield* rows;
}
