import { createServer } from "node:http";
import { createWakeline } from "../../src/index.ts";
import { apiSourceSchema } from "../../src/source/lists/config.ts";
import { createApiSource } from "../../src/source/lists/source.ts";
import { keyInData } from "../cli/store.ts";
import { adminOf } from "../support/admin.ts";
import { reply } from "../support/app-api.ts";
import { mcpClient } from "../support/client.ts";
import { createTestClock } from "../support/clock.ts";
import { newDataDir } from "../support/data-dir.ts";
import { listen } from "../support/identity.ts";
import { createVisitor } from "../support/visitor.ts";

const PAGE = 3;
export const HOME = "http://127.0.0.1:8787";

/**
 * Wakeline in this process, on a test clock, beside an app that has only an API. Its /notes lists `app.notes` in their
 * order, and gives a visitor those with no `owner`. Only that user and the reader see one that has.
 */
export async function openRig(t, event, { notes = [], hooks = {}, api = {} } = {}) {
  const app = {
    notes,
    users: {
      "token-of-ada": { id: 1, joined: "Monday" },
      "token-of-bob": { id: 2, joined: "Tuesday" },
      "token-of-reader": { id: 9, joined: "Sunday" },
    },
    /** The path of each request of the reader's. */
    reads: [],
    intercept: (_url, _response) => undefined,
  };
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://app");
    const { "x-token": token, "x-user": named } = request.headers;
    const user = app.users[token] ?? Object.values(app.users).find(({ id }) => String(id) === named);
    if (token === "token-of-reader") app.reads.push(request.url);
    if (app.intercept(request.url, response)) return;
    if (pathname === "/me") return reply(response, user ?? {}, user ? 200 : 401);
    const visible = app.notes.filter(({ owner }) => !owner || owner === user?.id || user?.id === 9);
    if (pathname !== "/notes") {
      const note = visible.find(({ id }) => pathname === `/notes/${id}`) ?? {};
      return reply(response, note, note.id ? 200 : 404);
    }
    const [after, page] = [searchParams.get("after"), Number(searchParams.get("page") ?? 1)];
    const all = visible.filter(
      (note) => !after || (after.includes("T") ? note.at > after : note.id > Number(after)),
    );
    searchParams.set("page", String(page + 1));
    const link =
      page * PAGE < all.length ? `<https://elsewhere.example/notes?${searchParams}>; rel="next"` : "";
    reply(response, all.slice((page - 1) * PAGE, page * PAGE), 200, { link, "x-total": all.length });
  });
  const config = apiSourceSchema.parse({
    type: "api",
    api: {
      url: await listen(t, server),
      headers: { "X-Token": "{token}" },
      whoami: { get: "/me", subject: "id", since: "joined" },
      readerToken: "token-of-reader",
      ...api,
    },
    hooks,
    tools: {
      get_note: { description: "A note", input: { id: "integer" }, get: "/notes/{id}" },
      close_note: { description: "Close it", input: { id: "integer" }, post: "/notes/{id}" },
      get_me: { description: "My account", get: "/me" },
    },
    events: {
      note: {
        description: "A note",
        tool: "get_note",
        payload: { id: "integer", title: "string" },
        ...event,
      },
    },
  });

  const [clock, dataDir, logged] = [createTestClock(), newDataDir(), []];
  const note = (fields, message) => void logged.push(JSON.stringify({ ...fields, message }));
  const logger = { debug: note, info: note, warn: note, error: note };
  const fetch = (request) => rig.wakeline.fetch(request);
  const rig = {
    app,
    clock,
    config,
    dataDir,
    logged,
    admin: adminOf(() => ({ ...rig, url: HOME })),
    wakeline: undefined,
    async restart() {
      await rig.wakeline?.stop();
      rig.wakeline = createWakeline({ source: createApiSource(config, { clock }), clock, dataDir, logger });
      await rig.wakeline.start();
    },
    /** The `data` of all that has been recorded. */
    recorded: () => rig.admin.events(),
    /** Sweeps, and gives the reader's requests. */
    async sweep() {
      app.reads = [];
      await rig.wakeline.sweep();
      return app.reads;
    },
    as: (subject) =>
      mcpClient("http://127.0.0.1/mcp", rig.wakeline.createKey(subject, { act: true }), { fetch }),
    /** With a key that no linked token vouches for, which no command makes. */
    asUnlinked: (subject) =>
      mcpClient("http://127.0.0.1/mcp", keyInData(dataDir, { subject: String(subject) }), { fetch }),
    async signIn(token) {
      const visitor = createVisitor((url, init) => fetch(new Request(url, init)), HOME);
      await (await visitor.open(`${HOME}/connections`)).submit("/sign-in/token", { token });
      return visitor;
    },
  };
  await rig.restart();
  t.after(() => rig.wakeline.stop());
  return rig;
}
