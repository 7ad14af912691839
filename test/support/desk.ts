import { join } from "node:path";
import Database from "better-sqlite3";
import { z } from "zod";
import { createWakeline } from "../../src/index.ts";
import { adminOf } from "./admin.ts";
import { mcpClient } from "./client.ts";
import { createTestClock } from "./clock.ts";
import { newDataDir } from "./data-dir.ts";
import { startReceiver } from "./receiver.ts";
import { until } from "./wait.ts";

export const OPENED = "ticket.opened";
/** The longest that the first retry can take by default: a minute, and a tenth more. */
export const FIRST_RETRY_MS = 66_001;

/** A host app in memory. Users "ada" and "ben" are in teams "red" and "blue". */
export function createHost() {
  const host = {
    members: new Set(["ada", "ben"]),
    /** "subject/scope/id" */
    holdings: new Set(["ada/team/red", "ben/team/blue"]),
    /** Ticket id → its row as it is now. */
    tickets: new Map(),
    isDown: false,
    unswept: [],
  };
  const answer = (value) => {
    if (host.isDown) throw new Error("SELECT secret FROM host: connection refused");
    return value;
  };
  const scope = { team: "team" };
  const payload = z.object({ id: z.string(), team: z.string().optional(), title: z.string().optional() });
  const source = {
    isMember: async (subject) => answer(host.members.has(subject)),
    holds: async (subject, name, ids) =>
      answer(ids.filter((id) => host.holdings.has(`${subject}/${name}/${id}`))),
    countHeld: (subject, name) =>
      [...host.holdings].filter((entry) => entry.startsWith(`${subject}/${name}/`)).length,
    tools: {
      list_tickets: { description: "List tickets", scope, run: () => answer([...host.tickets.values()]) },
      get_ticket: {
        description: "Read a ticket",
        scope,
        input: z.object({ id: z.string() }),
        run: ({ id }) => answer([...host.tickets.values()].filter((row) => row.id === id)),
      },
    },
    events: {
      [OPENED]: { description: "Pushed", tool: "get_ticket", scope, payload, filters: ["id", "team"] },
      "ticket.found": {
        description: "Detected",
        tool: "list_tickets",
        scope,
        payload,
        detect: {
          mode: "custom",
          sweep: () => ({
            events: host.unswept.splice(0).map((row) => ({ row, key: [row.id] })),
            checkpoint: 1,
          }),
          locate: (keys) => answer(keys.map(([id]) => host.tickets.get(id))),
        },
      },
    },
  };
  return Object.assign(host, { source });
}

/** Wakeline in this process, on that host, with a clock that the test moves and a receiver that it trusts. */
export async function openDesk(t, { events = {}, webhooks = {}, ...settings } = {}) {
  const host = createHost();
  Object.assign(host.source.events, events);
  const clock = createTestClock();
  const receiver = await startReceiver(t);
  const logged = [];
  const note = (fields, message) => void logged.push({ ...fields, message });
  const options = {
    dataDir: newDataDir(),
    webhooks: { trustedOrigins: [receiver.origin], ...webhooks },
    logger: { debug: note, info: note, warn: note, error: note },
    resolver: async (hostname) => Promise.reject(new Error(`tests resolve no names, not even ${hostname}`)),
    ...settings,
  };
  const open = async () => {
    const wakeline = createWakeline({ ...options, source: host.source, clock });
    await wakeline.start();
    return wakeline;
  };
  const query = (sql, ...values) => {
    const db = new Database(join(options.dataDir, "wakeline.db"));
    const statement = db.prepare(sql);
    const rows = statement.reader ? statement.all(...values) : statement.run(...values);
    db.close();
    return rows;
  };

  let tickets = 0;
  const desk = {
    host,
    clock,
    receiver,
    logged,
    options,
    query,
    admin: adminOf(() => ({
      dataDir: options.dataDir,
      url: options.publicUrl,
      clock,
      wakeline: desk.wakeline,
    })),
    wakeline: await open(),
    clientFor: (key, kind = "other") =>
      mcpClient("http://127.0.0.1/mcp", key, { kind, fetch: (request) => desk.wakeline.fetch(request) }),
    as: (subject, { kind = "other", tools = undefined } = {}) =>
      desk.clientFor(desk.wakeline.createKey(subject, { tools }), kind),
    /** Subscribes and lets the receiver's head start pass. */
    async subscribe(client, { name = OPENED, path = "/hook", ...more } = {}) {
      const result = await client.subscribe(name, receiver.delivery(path), more);
      await clock.advance(250);
      return result;
    },
    /** Pushes an event, and returns its ticket's id. */
    async emit(team = "red", more = {}) {
      const id = String(++tickets);
      await desk.wakeline.emit(OPENED, { id, team, ...more });
      return id;
    },
    /** Has a ticket detected, and returns its row, which the test can then move. */
    async detect(team = "red") {
      const row = { id: String(++tickets), team };
      host.tickets.set(row.id, row);
      host.unswept.push({ ...row });
      await desk.wakeline.sweep();
      return row;
    },
    /** Waits until the delivery log holds `count` attempts, and returns their outcomes. */
    async outcomes(count) {
      const read = () => query("SELECT outcome FROM attempts ORDER BY id").map(({ outcome }) => outcome);
      await until(() => read().length >= count, `${count} attempts`);
      return read();
    },
    /** Waits until every recorded event has been offered to every subscription. */
    fannedOut: () =>
      until(() => query("SELECT 1 FROM fanOut WHERE throughSeq >= (SELECT max(seq) FROM events)").length),
    async restart(meanwhile = () => {}) {
      await desk.wakeline.stop();
      await meanwhile();
      desk.wakeline = await open();
    },
  };
  t.after(() => desk.wakeline.stop());
  return desk;
}

export const idsOf = (events) => events.map(({ data }) => data.id);
