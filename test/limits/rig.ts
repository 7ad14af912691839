import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import Database from "better-sqlite3";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { startServer, writeConfig } from "../support/server.ts";

export const NOTE = "note.added";
export const MIB = 1024 * 1024;

const HEAP_CAP_MIB = 192;
/** Buffers lie outside the heap, so the whole process is measured too. */
const PEAK_MIB = 400;

/** The built file under a memory cap. Every caller comes from 127.0.0.1, as they would through a proxy. */
export async function startCapped(t, settings = {}) {
  const folder = tempFolder();
  new Database(join(folder, "app.db")).exec("CREATE TABLE notes (text)").close();
  const open = { description: "A note", scope: "everyone" };
  const source = {
    type: "sqlite",
    path: "app.db",
    tools: { get_notes: { ...open, query: "SELECT text FROM notes" } },
    events: { [NOTE]: { ...open, tool: "get_notes", payload: { text: "string" }, filters: ["text"] } },
  };
  writeConfig(folder, { ...settings, source });
  const server = await startServer(t, folder, {
    env: { NODE_OPTIONS: `--max-old-space-size=${HEAP_CAP_MIB}` },
  });
  const store = openStore(join(folder, "data"));
  t.after(() => store.close());
  const connections = new Connections(store, systemClock);
  const keyOf = (subject) => createKey(connections, { role: "subject", subject }).key;
  const ingestKey = createKey(connections, { role: "ingest", subject: null }).key;
  const clientOf = (key) => mcpClient(`${server.url}/mcp`, key);
  const bystander = clientOf(keyOf("bystander"));

  const post = (path, key, body, headers = {}) =>
    fetch(server.url + path, {
      method: "POST",
      headers: {
        "content-type": "application/json",
        ...(key && { authorization: `Bearer ${key}` }),
        ...headers,
      },
      body,
    });

  /** A bare socket, which reads nothing until it is asked for its `answer`. */
  async function socket(text = "") {
    const raw = connect(server.port, "127.0.0.1").on("error", () => {});
    t.after(() => raw.destroy());
    const closed = new Promise((done) => raw.on("close", done));
    await once(raw, "connect");
    raw.write(text);
    let received = "";
    const read = (isEnough) =>
      new Promise<string>((done) => {
        raw.on("data", (chunk) => {
          received += chunk;
          if (isEnough()) done(received);
        });
        closed.then(() => done(received));
      });
    return {
      raw,
      answer: () => read(() => received.includes("\r\n\r\n")),
      untilClosed: () => read(() => false),
    };
  }

  return {
    server,
    ingestKey,
    keyOf,
    clientOf,
    post,
    socket,
    push: (texts) =>
      post(
        "/ingest",
        ingestKey,
        JSON.stringify(texts.map((text) => ({ name: NOTE, id: crypto.randomUUID(), data: { text } }))),
      ),

    /** Someone else is still served, also on a new socket, a newcomer can begin to sign in, and memory held. */
    async assertUnharmed() {
      assert.deepEqual((await bystander.poll(NOTE)).events, []);
      assert.match(
        await (await socket(head("/mcp", undefined, "content-length: 0"))).answer(),
        /^HTTP\/1.1 401/,
      );
      const status = `/proc/${server.pid}/status`;
      if (!existsSync(status)) return;
      const peak = Math.round(Number(/VmHWM:\s+(\d+)/.exec(readFileSync(status, "utf8"))[1]) / 1024);
      t.diagnostic(`peak memory ${peak} MiB`);
      assert.ok(peak < PEAK_MIB, `peak memory was ${peak} MiB`);
    },
  };
}

export function head(path, key, framing) {
  const credential = key ? `authorization: Bearer ${key}\r\n` : "";
  return `POST ${path} HTTP/1.1\r\nhost: test\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n${credential}${framing}\r\n\r\n`;
}

export const rpc = (method, params = {}) => JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
export const request = (key, body) => head("/mcp", key, `content-length: ${body.length}`) + body;
export const chunk = (text) => `${text.length.toString(16)}\r\n${text}\r\n`;
export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));

/** One after another, which never overflows the listening socket's backlog. */
export async function inTurn(count, make) {
  const made = [];
  while (made.length < count) made.push(await make(made.length));
  return made;
}

export async function outcome(sending) {
  const response = await sending;
  return `${response.status} ${await response.text()}`;
}
