// Copied into a strict project that has installed the package, and type-checked there.
import { McpServer } from "@modelcontextprotocol/server";
import { createSqlSource, createWakeline, defineSource, defineTool } from "wakeline";
import { z } from "zod";

const source = defineSource({
  isMember: (subject) => subject.length > 0,
  holds: (_subject, _scope, ids) => ids,
  tools: {
    get_todo: defineTool({
      description: "Read a to-do",
      input: z.object({ id: z.number() }),
      scope: "everyone",
      run: ({ id }) => [{ id: id.toFixed() }],
    }),
  },
  events: {
    "todo.added": {
      description: "A to-do was added",
      tool: "get_todo",
      payload: z.object({ id: z.number() }),
      scope: { list: "listId" },
      actor: "by",
      link: "https://todo.example/{slug}",
    },
    ping: { description: "A ping", tool: "get_todo", payload: z.object({}), scope: "everyone" },
  },
});

const wakeline = createWakeline({ source, webhooks: { timeoutSeconds: 5 } });
await wakeline.emit("todo.added", { id: 1, listId: 7, by: "ada", slug: "milk" });
await wakeline.emit("ping", {});
// @ts-expect-error: there is no such event
await wakeline.emit("todo.removed", { id: 1, listId: 7 });
// @ts-expect-error: the id is a number
await wakeline.emit("todo.added", { id: "1", listId: 7 });
// @ts-expect-error: the scope's column is missing
await wakeline.emit("todo.added", { id: 1 });
// @ts-expect-error: there is no such field
await wakeline.emit("todo.added", { id: 1, listId: 7, cost: 5 });

const events = wakeline.extension(({ http }) => http?.authInfo && { subject: http.authInfo.clientId });
new McpServer({ name: "host", version: "1" }, { extensions: [events] });

const onSql = createWakeline({ source: createSqlSource({ type: "sqlite", path: "app.db" }) });
await onSql.emit("named.in.config", { any: "field" });
