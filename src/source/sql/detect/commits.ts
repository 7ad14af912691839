import type { Source } from "../../contract.ts";
import type { SqlSourceConfig } from "../config.ts";
import type { Host } from "../host.ts";

const IDLE_MS = 200;
/** Commits come in runs, so for a while after one the server is asked more often. */
const BUSY_MS = 40;
const BUSY_ROUNDS = 50;
const AFTER_FAILURE_MS = 2000;

type CommitSignals = Pick<Source, "onChange" | "commitStamp">;

/** How a source hears of its host's commits, unless the config says that it must not ask. */
export function commitSignals(host: Host, config: SqlSourceConfig): CommitSignals {
  if (config.type === "sqlite") return { onChange: host.driver.onChange?.bind(host.driver) };
  if (!config.watchCommits) return {};
  return { onChange: (wake) => watchCommits(host, wake), commitStamp: () => host.commitStamp() };
}

/** Calls `wake` soon after each commit on a database server, until the returned function is called. */
function watchCommits(host: Host, wake: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  let isStopped = false;
  let last: string | undefined;
  let quietRounds = BUSY_ROUNDS;

  async function ask(): Promise<void> {
    const stamp = await host.commitStamp();
    if (isStopped) return;
    quietRounds = stamp === last ? quietRounds + 1 : 0;
    last = stamp;
    // InnoDB's log moves a little before the commit can be seen, so `wake` is called twice more once it has stopped.
    const looksAgain = host.dialect === "mysql" && (quietRounds === 1 || quietRounds === BUSY_ROUNDS / 2);
    if (stamp !== undefined && (quietRounds === 0 || looksAgain)) wake();
    const waitMs = quietRounds < BUSY_ROUNDS ? BUSY_MS : IDLE_MS;
    timer = setTimeout(ask, stamp === undefined ? AFTER_FAILURE_MS : waitMs).unref();
  }

  void ask();
  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}
