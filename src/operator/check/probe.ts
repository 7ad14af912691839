// How `check` tries something that needs the host, and words it when that fails.
import type { KnownApp } from "../../config/preset.ts";
import type { Core } from "../../core.ts";
import { SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import type { Login } from "../../source/api/contract.ts";
import type { Row } from "../../source/contract.ts";
import type { Rows } from "../../source/detection.ts";
import type { SqlSourceConfig } from "../../source/sql/config.ts";
import type { Host } from "../../source/sql/host.ts";
import { type Finding, problem, reasonOf } from "../finding.ts";
import { appRemedy } from "../remedies.ts";

/** An id that fits an integer or a text column, and that no host is likely to have given out. */
export const NOBODY = "2147480013";

/** Reading stops at whichever comes first, so a huge table takes no longer than a modest one. */
export const MAX_ROWS = 10_000;
const MAX_READING_MS = 5 * SECOND;

type Hosts = Pick<Core, "source" | "access" | "rule" | "api" | "upstream">;

/** What every part of `check` works with. */
export interface CheckRun
  extends Hosts,
    Pick<Core, "settings" | "catalog" | "accounts" | "members" | "clock"> {
  /** The person whose view is wanted. */
  subject?: string;
  /** As whom the app is asked, once `whoami` has accepted it. */
  login?: Login;
  /** A database source, with a connection of the check's own. A running server's check opens none. */
  sql?: Database;
  /** The app that the config's preset is for. */
  app?: KnownApp;
}

export interface Database {
  config: SqlSourceConfig;
  host: Host;
}

/** What to say if something fails. */
export interface Wording {
  step: string;
  /** The words before the error. Default: "It fails". */
  fails?: string;
  remedy: string;
  /** For a request: the config key of its address. A known network error then brings its own remedy. */
  address?: string;
  /** Default: as long as any other question to the host is given. */
  patienceMs?: number;
}

export function failure({ step, fails = "It fails", remedy, address }: Wording, error: string): Finding {
  return problem(step, `${fails}: ${error}`, (address && appRemedy(error, address)) || remedy);
}

type Probed<Value> = { value: Value; took: string; failed?: never } | { value?: never; failed: Finding };

/** Times `work`. If it throws or takes too long, that becomes a finding. */
export async function probe<Value>(
  { access }: Pick<CheckRun, "access">,
  wording: Wording,
  work: () => Promise<Value>,
): Promise<Probed<Value>> {
  const began = performance.now();
  try {
    const asked = access.ask(async () => ({ value: await work() }));
    const answer = await (wording.patienceMs ? within(wording.patienceMs, asked) : asked);
    if (!answer) throw new Error("the host did not answer in time");
    return { ...answer, took: `${Math.ceil(performance.now() - began).toLocaleString("en")} ms` };
  } catch (error) {
    return { failed: failure(wording, reasonOf(error)) };
  }
}

export async function readSome(source: Rows, maxRows = MAX_ROWS) {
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
