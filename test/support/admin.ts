import assert from "node:assert/strict";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { openStore } from "../../src/store/open.ts";
import { createVisitor, decode } from "./visitor.ts";

/** A cell's texts, in the order in which they are read. */
const textsOf = (cell: string) =>
  cell
    .replaceAll("<wbr>", "")
    .split(/<[^>]*>/)
    .map((text) => decode(text).trim())
    .filter(Boolean);

/**
 * What the operator reads on /admin and /metrics. Lists come oldest first, and take the page's filters. The admin key
 * is made at the first look, so a test that never looks has no such connection.
 */
export function adminOf(server: () => { dataDir: string; clock; wakeline; url?: string }) {
  let own: ReturnType<typeof createKey> | undefined;

  async function open(path: string) {
    const { dataDir, clock, wakeline, url = "http://127.0.0.1" } = server();
    if (!own) {
      const store = openStore(dataDir);
      own = createKey(new Connections(store, clock), { role: "admin", subject: null });
      store.close();
    }
    const headers = { authorization: `Bearer ${own.key}` };
    const send = (address) => wakeline.fetch(new Request(address, { headers }));
    const page = await createVisitor(send, url).open(url + path);
    assert.equal(page.status, 200, page.text);
    return page;
  }

  /** The rows of all pages of the table that has this column. */
  async function list(name: string, column: string, filter = {}) {
    const rows = [];
    let page = await open(`/admin/${name}?${new URLSearchParams(filter)}`);
    for (;;) {
      for (const [row] of page.source.matchAll(/<tr>.*?<\/tr>/gs)) {
        const cells = Array.from(row.matchAll(/<td data-label="([^"]*)">(.*?)<\/td>/gs));
        const at = Date.parse(/datetime="([^"]*)"/.exec(row)?.[1]);
        rows.push({ at, ...Object.fromEntries(cells.map(([, label, cell]) => [label, textsOf(cell)])) });
      }
      if (!page.text.includes("Next page")) return rows.filter((row) => column in row).reverse();
      page = await page.follow("Next page");
    }
  }

  return {
    text: async (path = "") => (await open(`/admin${path}`)).text,
    /** `metric('paused{event="x"}')` */
    async metric(name: string) {
      const line = (await open("/metrics")).source
        .split("\n")
        .find((one) => one.startsWith(`wakeline_${name} `));
      assert.ok(line, `no metric ${name}`);
      return Number(line.split(" ").at(-1));
    },
    /** All but the one that is used to look. */
    connections: async (filter = {}) =>
      (await list("connections", "State", filter))
        .map((row) => ({ id: row.Connection.at(-1), subject: row.For[0], state: row.State[0] }))
        .filter(({ id }) => id !== own.connection.id),
    subscriptions: async (filter = {}) =>
      (await list("subscriptions", "State", filter)).map((row) => ({
        id: row.Event.at(-1),
        name: row.Event[0],
        subject: row.For[0],
        state: row.State[0],
      })),
    /** Each event's data. */
    events: async (filter = {}) =>
      (await list("events", "Data", filter)).map((row) => JSON.parse(row.Data[0])),
    deliveries: async (filter = {}) =>
      (await list("deliveries", "Outcome", filter)).map(({ Item: [item], Outcome: [outcome, details] }) => ({
        item,
        outcome,
        details,
      })),
    calls: async (filter = {}) =>
      (await list("calls", "Outcome", filter)).map((row) => ({
        at: row.at,
        connection: row.Connection[0],
        subject: row.By[0],
        tool: row.Tool[0],
        writes: row.Tool[1] === "writes",
        outcome: row.Outcome[0],
        detail: row.Outcome[1],
      })),
    /** Each rejected row's problem, and then its declared columns. */
    rejected: async (filter = {}) =>
      (await list("rejected", "Problem", filter)).map((row) =>
        [...row.Problem, ...(row.Row ?? [])].join(" "),
      ),
    /** The user ids on the list of people. */
    people: async (filter = {}) =>
      (await list("people", "Person", filter)).map((row) => row.Person[0]).reverse(),
  };
}

/** Why each subscription ended, by the log. /admin shows an end before the server has carried it out. */
export const endsIn = (log) =>
  log.filter(({ message }) => message === "subscription ended").map(({ reason }) => reason);
