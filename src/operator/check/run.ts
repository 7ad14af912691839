import type { Core } from "../../core.ts";
import { SECOND } from "../../runtime/clock.ts";
import type { Row } from "../../source/contract.ts";
import type { Rows } from "../../source/detection.ts";
import type { SqlSourceConfig } from "../../source/sql/config.ts";
import { reasonOf } from "../finding.ts";

/** Reading stops at whichever comes first, so a huge table takes no longer than a modest one. */
export const MAX_ROWS = 10_000;
const MAX_READING_MS = 5 * SECOND;

/** What every part of `check` works with. */
export interface CheckRun {
  core: Core;
  /** The person whose view is wanted. */
  subject: string | undefined;
  /** The source's config, unless it is a module. */
  sql: SqlSourceConfig | undefined;
  /** The tools of its preset. One that no event names is left to the preset's tests. */
  presetTools?: string[];
  /** Whether `core` is that of a running server, which has no `sql`. */
  isServing?: boolean;
}

/** The rows of sample events: of those that name a tool, and of all the others. */
export interface Samples {
  own: Row[];
  others: Row[];
}

export interface Reading {
  rows: Row[];
  isComplete: boolean;
}

type Tried<Value> = { took: string } & (
  | { value: Value; error?: undefined }
  | { value?: undefined; error: string }
);

/** Times something that needs the host, and gives up on it when any other question to the host would. */
export async function tried<Value>({ access }: Core, work: () => Promise<Value>): Promise<Tried<Value>> {
  const began = performance.now();
  const result = await access.ask(work).then(
    (value) => ({ value }),
    (error) => ({ error: reasonOf(error) }),
  );
  return { ...result, took: `${Math.ceil(performance.now() - began).toLocaleString("en")} ms` };
}

export async function readSome(source: Rows, maxRows = MAX_ROWS): Promise<Reading> {
  const deadline = performance.now() + MAX_READING_MS;
  const pages = await source;
  let rows: Row[] = [];
  for await (const page of Array.isArray(pages) ? [pages] : pages) {
    rows = rows.concat(page);
    const isLate = !Array.isArray(pages) && performance.now() > deadline;
    if (rows.length > maxRows || isLate) return { rows: rows.slice(0, maxRows), isComplete: false };
  }
  return { rows, isComplete: true };
}
