import assert from "node:assert/strict";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { mcpClient, officialClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { sample } from "../support/sample.ts";
import { runCli, startServer, writeConfig } from "../support/server.ts";
import { until } from "../support/wait.ts";
import { keyIn } from "./store.ts";

const CREATED = "ticket.created";

async function serving(t) {
  const world = await sample(t);
  const server = await startServer(t, world.folder);
  const key = keyIn(world.folder, { subject: "1" });
  const save = () => writeConfig(world.folder, world.config);
  return { ...world, server, key, save, ada: mcpClient(server.endpoint, key) };
}

test("a reload takes the new config, and tells those who listen", async (t) => {
  const { server, config, save, ada, key } = await serving(t);
  const { client } = await officialClient(t, server.endpoint, key);
  let toolChanges = 0;
  client.setNotificationHandler("notifications/tools/list_changed", () => void toolChanges++);
  await client.listen({ toolsListChanged: true });
  const listening = await ada.send("subscriptions/listen", { notifications: { eventsListChanged: true } });
  const pieces = [];
  const heard = () => pieces.join("");
  listening.body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void pieces.push(text) }))
    .catch(() => {});

  config.source.events.rang = config.source.events.paged;
  save();
  assert.match((await server.cli("check")).stdout, /still runs what .*config.json said/);
  assert.equal((await server.cli("reload")).stdout, "Reloaded.\n");
  assert.ok((await ada.eventNames()).includes("rang"));
  assert.doesNotMatch((await server.cli("check")).stdout, /still runs/);

  delete config.source.events.rang;
  save();
  process.kill(server.pid, "SIGHUP");
  await until(() => toolChanges === 2 && heard().split("notifications/events/list_changed").length === 3);
  assert.ok(!(await ada.eventNames()).includes("rang"));
  assert.doesNotMatch(heard(), /tools\/list_changed/);
  assert.equal(await server.stop(), 0);
});

test("a bad config changes nothing and says why, and keys that need a restart are named", async (t) => {
  const { folder, server, config, save, ada } = await serving(t);
  const { detect } = config.source.events[CREATED];
  const { query } = detect;
  detect.query = query.replace("tickets", "tickest");
  config.name = "Renamed";
  save();
  const refused = await server.cli("reload");
  assert.equal(refused.code, 1);
  assert.match(refused.stderr, /Event ticket.created.*no such table: tickest.*Nothing was changed/s);

  writeFileSync(join(folder, "config.json"), '{ "source": ');
  process.kill(server.pid, "SIGHUP");
  await until(() => /config\.json.*the new config is refused/.test(server.log()));
  assert.ok((await ada.eventNames()).includes(CREATED));
  assert.doesNotMatch(await (await fetch(`${server.url}/connections`)).text(), /Renamed/);

  detect.query = query;
  config.listen = { host: "localhost" };
  save();
  assert.match((await server.cli("reload")).stdout, /but for listen, which takes a restart/);
  assert.match(await (await fetch(`${server.url}/connections`)).text(), /Renamed/);
  assert.match((await server.cli("check")).stdout, /edit of listen is not yet in effect/);
  await server.stop();
  assert.match((await runCli(["reload"], { cwd: folder })).stderr, /No "wakeline serve" is running/);
});

test("across reloads no request is refused and no event is lost, also when the query is edited", async (t) => {
  const { server, config, save, ada, receiver, open } = await serving(t);
  await ada.subscribe(CREATED, receiver.delivery());
  let { cursor } = await ada.poll(CREATED);
  const [written, polled] = [[], []];
  async function poll() {
    const page = await ada.poll(CREATED, cursor);
    assert.equal(page.truncated, false);
    polled.push(...page.events.map(({ data }) => data.title));
    ({ cursor } = page);
  }

  let isReloading = true;
  const traffic = (async () => {
    while (isReloading) {
      written.push(`Ticket ${written.length}`);
      open(1, written.at(-1));
      open(2, "Another team's");
      assert.equal((await fetch(`${server.url}/healthz`)).status, 200);
      await poll();
      await new Promise((resolve) => setTimeout(resolve, 25));
    }
  })();
  traffic.catch(() => {});
  for (const ending of ["", " WHERE id > 0", " WHERE id > 1"]) {
    const { detect } = config.source.events[CREATED];
    detect.query = detect.query.replace(/ WHERE .*|$/, ending);
    save();
    assert.equal((await server.cli("reload")).code, 0);
  }
  isReloading = false;
  await traffic;

  const delivered = () => new Set(receiver.events().map(({ data }) => data.title));
  await until(() => poll().then(() => polled.length >= written.length && delivered().size >= written.length));
  assert.deepEqual(polled.toSorted(), written.toSorted());
  assert.deepEqual(delivered(), new Set(written));
});

test("a tool call that is under way finishes, and a module's edited code is said to need a restart", async (t) => {
  const folder = tempFolder();
  writeConfig(folder, { source: { type: "module", path: "source.mjs" } });
  const code = `import { existsSync } from "node:fs";
    export default ({ z }) => ({ events: {}, tools: { slow: { description: "Slow", scope: "everyone", writes: true, input: z.object({}),
      async run() {
        console.error("running");
        while (!existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 10));
        return [{ done: true }];
      } } } });`;
  writeFileSync(join(folder, "source.mjs"), code);
  const server = await startServer(t, folder);
  const ada = mcpClient(server.endpoint, keyIn(folder, { subject: "1", acts: "all" }));
  const calling = ada.rows("slow");
  await until(() => server.log().includes("running"));
  writeFileSync(join(folder, "source.mjs"), `${code}\n// Edited`);
  const reloading = server.cli("reload");
  const isHeld = () =>
    fetch(`${server.url}/healthz`, { signal: AbortSignal.timeout(1000) }).then(
      () => false,
      () => true,
    );
  await until(isHeld, "the swap has begun");
  writeFileSync(join(folder, "go"), "");
  assert.deepEqual(await calling, [{ done: true }]);
  assert.match((await reloading).stdout, /the code of source.path, which takes a restart/);
});

test("a reload that meets a store which cannot be written goes on under the old config once it can", async (t) => {
  const { folder, server, ada, receiver, open } = await serving(t);
  await ada.subscribe(CREATED, receiver.delivery());
  const lock = new Database(join(folder, "data", "wakeline.db")).exec("BEGIN IMMEDIATE");
  assert.match((await server.cli("reload")).stderr, /locked.*Nothing was changed/s);
  open(1, "Meanwhile");
  lock.close();

  assert.equal((await receiver.waitForEvents(1))[0].data.title, "Meanwhile");
  assert.ok((await ada.eventNames()).includes(CREATED));
  assert.equal((await server.cli("reload")).stdout, "Reloaded.\n");
  assert.equal(await server.stop(), 0);
});

test("a reload says that an edit of the key turns older events into a gap", async (t) => {
  const { server, config, save } = await serving(t);
  const { detect } = config.source.events[CREATED];
  detect.key = [detect.key, "title"];
  save();
  assert.match(
    (await server.cli("reload")).stdout,
    /^The key of ticket.created has changed.* gap instead.\nReloaded/,
  );
});

test("a reload says that the database has changed", async (t) => {
  const { server, config, save, folder } = await serving(t);
  copyFileSync(join(folder, "app.db"), join(folder, "staging.db"));
  config.source.path = "staging.db";
  save();
  assert.match((await server.cli("reload")).stdout, /^The database has changed.*\nReloaded/);
});
