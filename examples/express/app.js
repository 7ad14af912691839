// A to-do app on Express that runs Wakeline in its own process, under /agents.
import { once } from "node:events";
import express from "express";
import { createWakeline, defineTool } from "wakeline";
import { z } from "zod";

// What the app already has: its tokens, its permissions and its data.
const users = new Map([
  ["token-of-ada", "ada"],
  ["token-of-ben", "ben"],
]);
const listsOf = { ada: ["home"], ben: ["work"] };
const joinedAt = { ada: "2025-01-06", ben: "2025-03-17" };
const todos = [];
const userOf = (authorization) => users.get(authorization?.replace("Bearer ", ""));

const app = express().use(express.json());
const server = app.listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
await once(server, "listening");
const origin = `http://127.0.0.1:${server.address().port}`;

const wakeline = createWakeline({
  name: "To-do",
  publicUrl: `${origin}/agents`,
  dataDir: process.env.DATA_DIR ?? "data",
  authenticate(request) {
    const subject = userOf(request.headers.get("authorization"));
    return subject ? { subject } : undefined;
  },
  source: {
    isMember: (subject) => Object.hasOwn(joinedAt, subject) && { since: joinedAt[subject] },
    holds: (subject, _scope, ids) => ids.filter((id) => listsOf[subject].includes(id)),
    tools: {
      get_todo: defineTool({
        description: "Read one to-do",
        input: z.object({ id: z.number() }),
        scope: { list: "list" },
        run: ({ id }) => todos.filter((todo) => todo.id === id),
      }),
    },
    events: {
      "todo.added": {
        description: "A to-do was added",
        tool: "get_todo",
        payload: z.object({ id: z.number(), list: z.string() }),
        filters: ["list"],
        scope: { list: "list" },
      },
    },
  },
});

app.use("/agents", wakeline.nodeHandler);
// OAuth clients look for the metadata at the root of the site.
app.get("/.well-known/*path", wakeline.nodeHandler);

app.post("/todos", async (request, response) => {
  const { list, text } = request.body ?? {};
  if (!listsOf[userOf(request.get("authorization"))]?.includes(list)) return response.sendStatus(403);
  const todo = { id: todos.length + 1, list, text };
  todos.push(todo);
  await wakeline.emit("todo.added", { id: todo.id, list });
  response.status(201).json(todo);
});

await wakeline.start();
console.log(`${origin}/agents/mcp`);

process.once("SIGTERM", async () => {
  server.close();
  await wakeline.stop();
  server.closeAllConnections();
});
