// A notes app that already has an MCP server on the official SDK, and adds events beside its own tools.
import { once } from "node:events";
import { createServer } from "node:http";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { H3, toNodeHandler } from "h3/node";
import { createWakeline } from "wakeline";
import { z } from "zod";

// What the app already has: its tokens and its data.
const grants = new Map([
  ["token-of-ada", { user: "ada", client: "laptop", tools: ["add_note", "read_note"] }],
  ["write-only-token-of-ada", { user: "ada", client: "phone", tools: ["add_note"] }],
  ["token-of-ben", { user: "ben", client: "laptop", tools: ["add_note", "read_note"] }],
]);
const joinedAt = { ada: "2025-01-06", ben: "2025-03-17" };
const notes = [];

const wakeline = createWakeline({
  dataDir: process.env.DATA_DIR ?? "data",
  webhooks: { trustedOrigins: process.env.TRUSTED_ORIGIN ? [process.env.TRUSTED_ORIGIN] : [] },
  source: {
    isMember: (subject) => Object.hasOwn(joinedAt, subject) && { since: joinedAt[subject] },
    holds: (subject, _scope, ids) => ids.filter((id) => id === subject),
    events: {
      "note.added": {
        description: "A note was added",
        tool: "read_note",
        payload: z.object({ id: z.number() }),
        scope: { owner: "owner" },
      },
    },
  },
});
const events = wakeline.extension(({ http }) => {
  const { clientId, extra } = http.authInfo;
  return { subject: extra.user, client: clientId, tools: extra.tools };
});

const mcp = createMcpHandler(({ authInfo }) => {
  const { user, tools } = authInfo.extra;
  const server = new McpServer({ name: "Notes", version: "1.0.0" }, { extensions: [events] });
  const offer = (name, shape, run) => {
    if (!tools.includes(name)) return;
    server.registerTool(name, { inputSchema: z.object(shape) }, async (input) => ({
      content: [{ type: "text", text: await run(input) }],
    }));
  };
  offer("read_note", { id: z.number() }, ({ id }) =>
    notes[id]?.owner === user ? notes[id].text : "There is no such note",
  );
  offer("add_note", { text: z.string() }, async ({ text }) => {
    await wakeline.emit("note.added", { id: notes.push({ owner: user, text }) - 1, owner: user });
    return "Added";
  });
  return server;
});

const app = new H3().all("/mcp", async ({ req }) => {
  const token = req.headers.get("authorization")?.replace("Bearer ", "");
  const grant = grants.get(token);
  if (!grant) return new Response(null, { status: 401 });
  const authInfo = { token, clientId: grant.client, scopes: grant.tools, extra: grant };
  return mcp.fetch(await events.prepare(req), { authInfo });
});

const server = createServer(toNodeHandler(app)).listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
await Promise.all([once(server, "listening"), wakeline.start()]);
console.log(`http://127.0.0.1:${server.address().port}/mcp`);

process.once("SIGTERM", async () => {
  server.close();
  await wakeline.stop();
  server.closeAllConnections();
});
