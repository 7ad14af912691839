import { createDetection } from "../../src/detect/create.ts";
import type { Sweeper } from "../../src/detect/sweeper.ts";
import { Moves } from "../../src/feed/access/moves.ts";
import { EventLog } from "../../src/feed/log.ts";
import { failedSweeps } from "../../src/operator/health.ts";
import { createCatalog } from "../../src/source/catalog.ts";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { openStore } from "../../src/store/open.ts";
import { createTestClock } from "../support/clock.ts";
import { newDataDir } from "../support/data-dir.ts";

/** A store and a sweeper over a source, which can be restarted with another source. Nothing is scheduled. */
export function createRig(t, firstSource, dataDir = newDataDir()) {
  const store = openStore(dataDir, { lockWaitMs: 0 });
  const clock = createTestClock();
  const log = new EventLog(store, clock);
  const logs = [];
  const note = (level) => (fields, message) => logs.push({ level, message, ...fields });
  const logger = { debug() {}, info: note("info"), warn: note("warn"), error: note("error") };
  let taken = log.head;

  const rig = {
    dataDir,
    store,
    clock,
    log,
    logs,
    source: undefined,
    sweeper: undefined as Sweeper,
    use(source) {
      const catalog = createCatalog(source);
      const moves = new Moves({ store, catalog, clock });
      /** The scope that a row's earlier events would follow if it were deleted now, where it has moved. */
      const movedTo = (id) => {
        const event = { keyedBy: '["id"]', rowKey: `["${id}"]` };
        return moves.presentScope(catalog.events.get("item.changed"), event, undefined);
      };
      Object.assign(
        rig,
        { source, movedTo },
        createDetection({ store, source, catalog, log, moves, clock, logger, sweepSeconds: 30 }),
      );
    },
    async stop() {
      await rig.sweeper.stop();
      await rig.source.close?.();
    },
    async restart(source) {
      await rig.stop();
      rig.use(source);
    },
    /** The data of the events recorded since the last call. */
    take() {
      const { events } = log.page({ after: taken, limit: Number.POSITIVE_INFINITY });
      taken = events.at(-1)?.seq ?? taken;
      return events.map(({ data }) => data);
    },
    /** As the operator is told them. */
    errors: () => failedSweeps(store, 0).map(({ error }) => error),
    /** Why each row was rejected, by the log. */
    invalidRows: () =>
      logs.filter(({ message }) => message.startsWith("a row could not become")).map(({ reason }) => reason),
    /** Sweeps, which must succeed, and returns what is new. */
    async sweep() {
      await rig.sweeper.sweepNow();
      if (rig.errors().length > 0) throw new Error(rig.errors().join());
      return rig.take();
    },
    /** Sweeps until every wait for late rows has run out. */
    async settle() {
      const found = await rig.sweep();
      for (let round = 0; round < 2; round++) {
        clock.jump(600_000);
        found.push(...(await rig.sweep()));
      }
      return found;
    },
    /** Sweeps, which must fail, and returns why. */
    async failure() {
      await rig.sweeper.sweepNow();
      return rig.errors().join();
    },
  };
  rig.use(firstSource);
  t.after(async () => {
    await rig.stop();
    store.close();
  });
  return rig;
}

/** A SQL source with one event type, open to everyone unless `event` says otherwise. */
export function oneEvent(db, detect, event = {}, config = {}) {
  const type = {
    description: "x",
    tool: "read",
    scope: "everyone",
    payload: { id: "integer" },
    detect,
    ...event,
  };
  return createSqlSource({ ...db.address, events: { "item.changed": type }, ...config }, { hostTools: true });
}

/** A table expression of the numbers 1 to `count`, as `n`. */
export function numbers(type, count) {
  const zeros = `CONCAT('[0', REPEAT(',0', ${count - 1}), ']')`;
  if (type === "mysql")
    return `(SELECT n FROM JSON_TABLE(${zeros}, '$[*]' COLUMNS (n FOR ORDINALITY)) AS j) AS s`;
  return `(WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < ${count}) SELECT n FROM r) AS s`;
}

export const ids = (events) => events.map(({ id }) => id);
