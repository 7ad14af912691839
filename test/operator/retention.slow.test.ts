import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { z } from "zod";
import { Invites } from "../../src/auth/sign-in/invites.ts";
import { discard, pause, release } from "../../src/operator/floods.ts";
import { DAY } from "../../src/runtime/clock.ts";
import { callTool } from "../support/app-api.ts";
import { OPENED, openDesk } from "../support/desk.ts";
import { registerClient } from "../support/oauth.ts";
import { createVisitor } from "../support/visitor.ts";
import { until } from "../support/wait.ts";
import { adminKey, beside } from "./rig.ts";

const HOME = "https://events.example";
// The longest retention is a registered client's year, so thirteen rounds pass every one.
const ROUND_MS = 40 * DAY;
const SETTLED_AFTER = 13;

test("under steady use every table levels off, and so do the file and its WAL", async (t) => {
  let round = 0;
  const base = {
    description: "",
    tool: "get_ticket",
    scope: { team: "team" },
    payload: z.object({ id: z.string() }),
  };
  const recent = () => [0, 1].map((age) => ({ id: String(round - age), team: age ? "blue" : "red" }));
  const events = {
    folded: { ...base, coalesce: { by: ["id"], seconds: 60 } },
    flood: { ...base, holdOver: 1 },
    keyed: {
      ...base,
      coalesce: { by: ["team"], seconds: 60 },
      detect: {
        mode: "diff",
        key: "id",
        changes: { added: "added" },
        read: () => [..."abc"].map((row) => ({ id: round + row, team: "red" })),
      },
    },
    changed: { ...base, detect: { mode: "diff", key: "id", changes: { added: "added" }, read: recent } },
  };
  const desk = await openDesk(t, { publicUrl: HOME, events, webhooks: { retrySeconds: [60] } });
  desk.host.source.tools.touch = {
    description: "",
    scope: "everyone",
    writes: true,
    input: z.object({ id: z.string() }),
    run: () => [],
  };
  const site = { url: HOME, send: (url, init) => desk.wakeline.fetch(new Request(url, init)) };
  const invite = () => beside(desk, ({ store, clock }) => new Invites(store, clock).create("ada"));
  const { key } = await adminKey(desk);
  const { receiver } = desk;
  const echo = receiver.verify;
  receiver.verify = (post, response) => (post.path === "/mute" ? 200 : echo(post, response));
  receiver.respond = ({ path }) => (path === "/down" ? 500 : 200);

  async function useEverything() {
    await invite();
    desk.wakeline.disconnect("ben");
    const visitor = createVisitor(site.send, HOME);
    await (await visitor.open(`${HOME}/admin`)).submit("/admin/sign-in", { key });
    await (await visitor.open(`${HOME}/connections`)).submit("/sign-in", { code: await invite() });
    const client = desk.clientFor((await (await registerClient(site)).connect(visitor)).access_token);
    await client.rows("list_tickets");
    const { cursor } = await client.poll(OPENED);
    const connect = (choice) => registerClient(site).then((one) => one.connect(visitor, { choice }));
    const agents = [];
    for (const writes of ["allow", "ask"])
      agents.push(desk.clientFor((await connect({ writes })).access_token));
    for (const agent of agents) await callTool(agent, "touch", { id: "none" });
    for (const path of ["/up", "/down"]) await desk.subscribe(client, { path });
    await assert.rejects(desk.subscribe(client, { name: "folded", path: "/mute" }));

    for (const act of [pause, discard, release]) await beside(desk, (core) => act(core, "flood"));
    await desk.clock.advance(1000);
    for (const id of ["a", "b"]) await desk.wakeline.emit("flood", { id, team: "red" });

    const began = desk.clock.now();
    const emit = (name, id) => desk.wakeline.emit(name, { id, team: "red" }, { id });
    await Promise.all([
      emit("folded", `${round}`),
      ...Array.from({ length: 20 }, (_, i) => emit(OPENED, `${round}.${i}`)),
    ]);
    desk.host.unswept.push({ id: round, team: "red" });
    await desk.wakeline.sweep();
    await until(() => desk.query("SELECT 1 FROM attempts WHERE at >= ?", began).length >= 40);
    desk.host.holdings.delete("ada/team/red");
    await agents[1].poll(OPENED, cursor);
    desk.host.holdings.add("ada/team/red");
    await agents[0].poll(OPENED, cursor);
    await callTool(agents[0], "touch", { id: "none" });
  }

  const tables = desk.query("SELECT name FROM sqlite_schema WHERE type = 'table'").map(({ name }) => name);
  const counts = () =>
    Object.fromEntries(tables.map((name) => [name, desk.query(`SELECT count(*) AS n FROM ${name}`)[0].n]));
  const sizes = [];
  for (round = 1; round <= SETTLED_AFTER + 3; round++) {
    await desk.restart();
    await useEverything();
    const wal = statSync(join(desk.options.dataDir, "wakeline.db-wal")).size;
    sizes.push({ rows: counts(), pages: desk.query("PRAGMA page_count")[0].page_count, wal });
    await desk.clock.advance(ROUND_MS);
  }

  const [settled, last] = [sizes[SETTLED_AFTER - 1], sizes.at(-1)];
  assert.deepEqual(
    tables.filter((name) => last.rows[name] === 0),
    // These hold rows while the host's users are away, for `settleSeconds`, for each person whom the app is asked
    // about, while a write is being made, and a few for each hook.
    ["userReloads", "restingRows", "accounts", "readerFilters", "untracedEvents", "hookCalls"],
    "this test must use every table",
  );
  assert.deepEqual(last.rows, settled.rows);
  assert.ok(last.pages <= settled.pages + 2, `${settled.pages} pages grew to ${last.pages}`);
  assert.ok(last.wal < 2 * settled.wal);
});
