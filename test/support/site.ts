import assert from "node:assert/strict";
import { createServer } from "node:http";
import Database from "better-sqlite3";
import { z } from "zod";
import { Invites } from "../../src/auth/sign-in/invites.ts";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { openStore } from "../../src/store/open.ts";
import { createWakeline } from "../../src/wakeline.ts";
import { adminOf } from "./admin.ts";
import { apiSource, startApp } from "./app-api.ts";
import { mcpClient } from "./client.ts";
import { createTestClock } from "./clock.ts";
import { newDataDir } from "./data-dir.ts";
import { listen } from "./identity.ts";
import { startReceiver } from "./receiver.ts";
import { createDeskDatabase } from "./sql-desk.ts";
import { createVisitor } from "./visitor.ts";
import { until } from "./wait.ts";

export const PUBLIC_URL = "https://events.example";

/** A host with two members. While it is `down` it answers nothing. Its next answer waits for `delayNext`. */
function createHost() {
  const host = { members: new Set(["ada", "bob"]), down: false, delayNext: undefined };
  async function answer(value) {
    if (host.down) throw new Error("the host is down");
    const delay = host.delayNext;
    host.delayNext = undefined;
    await delay;
    return value;
  }
  const db = new Database(":memory:").exec(`
    CREATE TABLE emails (id, address);
    INSERT INTO emails VALUES ('ada', 'ada@example.com'), ('bob', 'bob@example.com'),
      ('ada', 'team@example.com'), ('bob', 'team@example.com')`);
  const tool = (title) => ({ description: title, scope: "everyone", run: () => [{ title }] });
  const payload = z.object({ title: z.string(), priority: z.string() });
  const event = (tool, description) => ({
    description,
    scope: "everyone",
    tool,
    payload,
    filters: ["priority"],
  });
  const source = {
    isMember: (subject) => answer(host.members.has(subject)),
    lookUp: (sql, claim) => answer(db.prepare(sql).all({ claim })),
    tools: {
      get_ticket: tool("A ticket"),
      get_invoice: tool("An invoice"),
      get_payroll: { ...tool("The payroll"), offeredIf: () => false },
    },
    events: {
      "ticket.created": event("get_ticket", "A ticket is opened"),
      "invoice.paid": event("get_invoice", "An invoice is paid"),
    },
  };
  return { host, source };
}

/** Wakeline in this process on a test clock, for sign-in tests. `send` reaches it through `fetch(request)`. */
export async function startSite(
  t,
  { openSource, ...options } = {},
  proxy = (url, init) => new Request(url, init),
) {
  const { host, source } = createHost();
  const [clock, dataDir, receiver] = [createTestClock(), newDataDir(), await startReceiver(t)];
  const log = [];
  const record = (fields, message) => log.push({ message, ...fields });
  const logger = { debug: record, info: record, warn: record, error: record };
  const webhooks = { trustedOrigins: [receiver.origin, ...(options.webhooks?.trustedOrigins ?? [])] };
  const resolver = async (name) => assert.fail(`${name} must not be looked up`);
  let wakeline: ReturnType<typeof createWakeline>;

  async function start(changes = {}) {
    const all = { name: "Acme Desk", publicUrl: PUBLIC_URL, resolver, ...options, ...changes };
    wakeline = createWakeline({ ...all, source: openSource?.() ?? source, dataDir, clock, logger, webhooks });
    site.url = all.publicUrl;
    await wakeline.start();
  }

  const send = (url, init) => wakeline.fetch(proxy(url, init));
  const fetch = async (request) =>
    send(request.url, {
      method: "POST",
      headers: Object.fromEntries(request.headers),
      body: await request.text(),
    });
  const mcp = (token) => mcpClient(`${site.url}/mcp`, token, { fetch });

  const site = {
    url: "",
    host,
    clock,
    dataDir,
    log,
    receiver,
    mcp,
    wakeline: () => wakeline,
    /** A second handle on the store, as a command would have. */
    store: undefined,
    send,
    admin: adminOf(() => ({ dataDir, clock, wakeline, url: site.url })),
    rows: (sql) => site.store.db.prepare(sql).all(),
    invite: (subject) => new Invites(site.store, clock).create(subject),
    visitor: () => createVisitor(send, site.url),
    nodeHandler: (request, response) => wakeline.nodeHandler(request, response),
    disconnect: (subject) => wakeline.disconnect(subject),
    /** Lets time pass, and the chores that fall due run. */
    pass: (ms) => clock.advance(ms),
    eventsOf: (token) => mcp(token).eventNames(),
    subscribe: (token, args = {}) =>
      mcp(token).subscribe("ticket.created", receiver.delivery(), { arguments: args }),

    async signIn(subject) {
      const visitor = site.visitor();
      const page = await visitor.open(`${site.url}/connections`);
      assert.equal((await page.submit("/sign-in", { code: site.invite(subject) })).status, 200);
      return visitor;
    },
    async rpc(token, method, params = {}) {
      const response = await mcp(token).send(method, params, {
        headers: token ? {} : { authorization: undefined },
      });
      return {
        status: response.status,
        challenge: response.headers.get("www-authenticate"),
        ...(await response.json()),
      };
    },
    /** Emits an event, and waits until the subscription gets it. */
    async expectDelivery() {
      const before = receiver.events().length;
      await wakeline.emit("ticket.created", { title: "Help", priority: "high" });
      await until(() => clock.advance(10).then(() => receiver.events().length > before), "a delivery");
    },
    async restart(changes = {}) {
      await wakeline.stop();
      await start(changes);
    },
  };

  await start();
  site.store = openStore(dataDir);
  t.after(async () => {
    site.store.close();
    await wakeline.stop();
  });
  return site;
}

/** The same on a loopback port, for a browser. `optionsFor` gets its URL. */
export async function serveSite(t, optionsFor = async (_url) => ({}), start = startSite) {
  const server = createServer();
  const publicUrl = await listen(t, server);
  const site = await start(t, { publicUrl, ...(await optionsFor(publicUrl)) });
  server.on("request", site.nodeHandler);
  return site;
}

/** A site whose app has an API, with users 1 and 2 and no token linked. `edit` can change the source's config. */
export async function startApiSite(t, { edit = (_config) => {}, ...options } = {}) {
  const db = createDeskDatabase();
  const app = await startApp(t, db);
  const config = apiSource(db.name, app.url);
  edit(config);
  const site = await startSite(t, { ...options, openSource: () => createSqlSource(config) });
  t.after(() => db.close());
  return Object.assign(site, { db, app, config });
}
