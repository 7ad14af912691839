import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import Database from "better-sqlite3";
import { H3 } from "h3";
import { toNodeHandler } from "h3/node";
import { z } from "zod";
import { createSqlSource, createWakeline } from "../../src/index.ts";
import { callTool, reply } from "./app-api.ts";
import { mcpClient } from "./client.ts";
import { tempFolder } from "./folder.ts";
import { actOn, follow } from "./follow.ts";
import { listen } from "./identity.ts";
import { startReceiver } from "./receiver.ts";
import { until } from "./wait.ts";

export const COMMENTED = "topic.commented";

/**
 * An app with users 1 to 6, who all see topics 1 to 3, and an API. `answer` shapes what a new comment is answered with.
 * `before` and `after` run around its commit, and can take over the response.
 */
export async function startForum(t) {
  const db = new Database(join(tempFolder(), "forum.db"));
  db.exec(`
    PRAGMA journal_mode = WAL;
    CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE topics (id INTEGER PRIMARY KEY, author INTEGER, state TEXT DEFAULT 'open');
    CREATE TABLE comments (id INTEGER PRIMARY KEY, topic INTEGER, author INTEGER, text TEXT);
    INSERT INTO users VALUES (1, 'Ada'), (2, 'Ben'), (3, 'Cy'), (4, 'Di'), (5, 'Ed'), (6, 'Flo');
    INSERT INTO topics (author) VALUES (6), (6), (6);
    INSERT INTO comments VALUES (100, 3, 6, 'Old');`);
  const forum = {
    db,
    url: "",
    answer: (id) => ({ id }),
    before: (_response) => false,
    after: (_response) => false,
    comment: (user, topic, text) =>
      Number(
        db.prepare("INSERT INTO comments VALUES (NULL, ?, ?, ?)").run(topic, user, text).lastInsertRowid,
      ),
    comments: () => db.prepare("SELECT * FROM comments WHERE id > 100").all(),
  };
  const server = createServer(async (request, response) => {
    const user = Number(request.headers["x-user"]);
    const [, noun, topic, action] = request.url.split("/");
    if (noun === "me") return user ? reply(response, { id: user }) : reply(response, {}, 401);
    if (request.method === "GET") return reply(response, { id: Number(topic) });
    const { text } = await json(request);
    if (await forum.before(response)) return;
    if (!topic)
      return reply(response, {
        id: db.prepare("INSERT INTO topics (author) VALUES (?)").run(user).lastInsertRowid,
      });
    if (action === "like") return reply(response, {});
    const id = forum.comment(user, topic, text);
    if (!(await forum.after(response))) reply(response, forum.answer(id), 201);
  });
  forum.url = await listen(t, server);
  return forum;
}

export function forumSource({ db, url }) {
  const topicId = "integer";
  const event = (query, key, payload) => ({
    tool: "get_topic",
    detect: { mode: "append", query, key, cursor: key },
    payload,
    actor: "author",
    link: "https://forum.example/t/{topicId}",
  });
  return {
    type: "sqlite",
    path: db.name,
    member: "SELECT name FROM users WHERE id = :subject",
    api: { url, headers: { "X-User": "{subject}" }, whoami: { get: "/me", subject: "id" } },
    tools: {
      get_topic: {
        description: "Read a topic. Pass these fields as the event has them",
        input: { topicId },
        query: "SELECT id AS topicId FROM topics WHERE id = :topicId",
        scope: "everyone",
      },
      reply: {
        title: "Reply to a topic",
        description: "Reply in Markdown",
        input: { topicId, text: "string" },
        post: "/topics/{topicId}/comments",
        body: { text: "{text}" },
      },
      like: { description: "Like a topic", input: { topicId }, post: "/topics/{topicId}/like", body: {} },
      open_topic: {
        description: "Open a topic",
        input: { text: "string" },
        post: "/topics",
        body: { text: "{text}" },
      },
    },
    events: {
      [COMMENTED]: {
        description: "Someone commented",
        scope: "everyone",
        filters: ["topicId"],
        ...event("SELECT id AS commentId, topic AS topicId, author FROM comments", "commentId", {
          commentId: "integer",
          topicId,
        }),
      },
      "topic.opened": {
        description: "A topic was opened",
        scope: "everyone",
        ...event("SELECT id AS topicId, author FROM topics", "topicId", { topicId }),
      },
    },
  };
}

/** The same write as a tool of the product's own MCP server, which names things its own way and answers in a sentence. */
async function startUpstream(t, forum) {
  const handler = createMcpHandler(({ requestInfo }) => {
    const server = new McpServer({ name: "forum", version: "1" });
    const config = {
      title: "Post a comment",
      inputSchema: z.object({ topic_id: z.number(), text: z.string() }),
    };
    server.registerTool("post", config, ({ topic_id, text }) => {
      const id = forum.comment(Number(requestInfo.headers.get("x-user")), topic_id, text);
      return { content: [{ type: "text", text: `Posted comment ${id}.` }] };
    });
    return server;
  });
  return `${await listen(t, createServer(toNodeHandler(new H3().all("/**", ({ req }) => handler.fetch(req)))))}/mcp`;
}

/** Wakeline in this process, on the real clock, beside a forum. `edit` can change the source's config. */
export async function openForum(t, { kind = "request", edit = (_config) => {}, ...settings } = {}) {
  const [forum, receiver] = [await startForum(t), await startReceiver(t)];
  const config = forumSource(forum);
  if (kind === "upstream")
    config.upstream = { url: await startUpstream(t, forum), headers: { "X-User": "{subject}" } };
  edit(config);
  const logged = [];
  const note = (fields, message) => void logged.push({ ...fields, message });
  const options = {
    dataDir: tempFolder(),
    webhooks: { trustedOrigins: [receiver.origin] },
    logger: { debug: note, info: note, warn: note, error: note },
    ...settings,
  };
  async function open() {
    const source = createSqlSource(config);
    if (kind === "code")
      source.tools.say = {
        description: "Comment",
        scope: "everyone",
        writes: true,
        input: z.object({ topicId: z.number(), text: z.string() }),
        run: ({ topicId, text }, { subject }) => [{ id: forum.comment(Number(subject), topicId, text) }],
      };
    const wakeline = createWakeline({ ...options, source });
    await wakeline.start();
    return wakeline;
  }

  const site = Object.assign(forum, {
    receiver,
    logged,
    options,
    clock: { advance: async () => {} },
    wakeline: await open(),
    async restart(meanwhile = () => {}) {
      await site.wakeline.stop();
      await meanwhile();
      site.wakeline = await open();
    },
    /** A connection that may write. `say` comments with this forum's kind of tool. */
    connect(user, rights = { act: true }) {
      const key = site.wakeline.createKey(String(user), rights);
      const client = mcpClient("http://127.0.0.1/mcp", key, {
        fetch: (request) => site.wakeline.fetch(request),
      });
      const say = (topicId, text) =>
        kind === "upstream"
          ? callTool(client, "post", { topic_id: topicId, text })
          : callTool(client, kind === "code" ? "say" : "reply", { topicId, text });
      return { ...client, say };
    },
    /** By default it answers every comment. */
    async agent(user, { mode = "poll", name = COMMENTED, act = undefined } = {}) {
      const client = site.connect(user);
      const follower = await follow(t, site, client, mode, name);
      act ??= ({ topicId, commentId }) => client.say(topicId, `On ${commentId}`);
      return { ...client, user, follower, ...actOn(t, follower, (data) => act(data, client)) };
    },
    /** Waits until each agent has dealt with every comment that is not by its person. */
    rest: (agents) =>
      until(() =>
        agents.every(({ user, handled }) =>
          forum
            .comments()
            .every(({ id, author }) => author === user || handled.some(({ commentId }) => commentId === id)),
        ),
      ),
  });
  t.after(() => site.wakeline.stop());
  return site;
}
