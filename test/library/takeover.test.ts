import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { createWakeline } from "../../src/index.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";

function open(t, dataDir, options = {}) {
  const payload = z.object({ id: z.int(), title: z.string() });
  const wakeline = createWakeline({
    dataDir,
    logger: silentLogger,
    source: {
      isMember: () => true,
      holds: (_subject, _scope, ids) => ids.filter((id) => id === "home"),
      events: { added: { description: "Added", tool: "get", payload, scope: { list: "listId" } } },
    },
    ...options,
  });
  t.after(wakeline.stop);
  const as = (key) => mcpClient("http://127.0.0.1/mcp", key, { fetch: wakeline.fetch });
  return { ...wakeline, as };
}

test("a second instance says to try again, and takes over with nothing lost", async (t) => {
  const dataDir = tempFolder();
  const old = open(t, dataDir);
  await old.start();
  const [ada, bob] = [old.createKey("ada"), old.createKey("bob")];
  const { cursor } = await old.as(ada).poll("added");

  const next = open(t, dataDir);
  const waiting = [next.start(), next.emit("added", { id: 2, title: "Meanwhile", listId: "home" })];
  const refusal = await next.as(ada).send("events/list");
  assert.deepEqual([refusal.status, refusal.headers.get("retry-after")], [503, "1"]);
  next.disconnect("bob");
  assert.equal((await old.as(bob).send("events/list")).status, 401);
  const cy = next.createKey("cy");
  await old.emit("added", { id: 1, title: "Before", listId: "home" });

  await old.stop();
  await Promise.all(waiting);
  assert.deepEqual(
    (await next.as(ada).poll("added", cursor)).events.map(({ data }) => data.title),
    ["Before", "Meanwhile"],
  );
  assert.deepEqual(await next.as(cy).eventNames(), ["added"]);
});

test("the wait ends with an error that has a code, or with stop()", async (t) => {
  const dataDir = tempFolder();
  open(t, dataDir);
  const inUse = { code: "WAKELINE_DATA_DIR_IN_USE" };
  assert.throws(() => open(t, dataDir, { waitForLockSeconds: 0 }), inUse);
  const impatient = open(t, dataDir, { waitForLockSeconds: 0.1 });
  await assert.rejects(impatient.start(), inUse);
  await assert.rejects(impatient.emit("added", {}), inUse);

  const stopped = open(t, dataDir);
  await Promise.all([assert.rejects(stopped.start(), /has been stopped/), stopped.stop()]);
});

test("emit takes an ORM's row, and only its declared fields leave", async (t) => {
  class Todo {
    #values = { id: 1, title: "Milk", listId: "home" };
    passwordHash = "secret";
    get id() {
      return this.#values.id;
    }
    get title() {
      return this.#values.title;
    }
    get listId() {
      return this.#values.listId;
    }
  }
  const wakeline = open(t, tempFolder());
  await wakeline.start();
  const ada = wakeline.as(wakeline.createKey("ada"));
  const { cursor } = await ada.poll("added");
  await wakeline.emit("added", new Todo());
  assert.deepEqual((await ada.poll("added", cursor)).events[0].data, { id: 1, title: "Milk", tool: "get" });
  await assert.rejects(wakeline.emit("added", { id: 1, titel: "Milk", listId: "home" }), /data\.title/);
  await assert.rejects(wakeline.emit("added", new Todo(), { id: "x".repeat(257) }), /256 characters/);
});
