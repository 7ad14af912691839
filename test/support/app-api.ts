import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Accounts } from "../../src/auth/accounts/accounts.ts";
import { TokenCipher } from "../../src/auth/accounts/token-cipher.ts";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { openStore } from "../../src/store/open.ts";
import { listen } from "./identity.ts";
import { createDeskDatabase, openSqlDesk } from "./sql-desk.ts";

export const TOKENS = { 1: "token-of-ada-0123456789", 2: "token-of-bob-0123456789" };

/**
 * An HTTP API over sql-desk's database. Like real apps, it takes a wrong token for a visitor, who may read and even
 * write to open tickets. `intercept` can answer a request first, with a status or by taking over the response.
 */
export async function startApp(t, db) {
  const app = {
    url: "",
    tokens: new Map(Object.entries(TOKENS).map(([user, token]) => [token, Number(user)])),
    /** Every request, as { method, url, user, body, headers }. */
    requests: [],
    intercept: (_request, _response) => undefined,
  };
  const server = createServer(async (incoming, response) => {
    const { method, url, headers } = incoming;
    const user = app.tokens.get(headers["x-api-key"]);
    const raw = await text(incoming);
    const isJson = headers["content-type"] === "application/json";
    const request = { method, url, user, headers, body: isJson ? JSON.parse(raw) : raw };
    app.requests.push(request);
    const send = (status, body = undefined) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    const intercepted = await app.intercept(request, response);
    if (intercepted) return typeof intercepted === "number" && response.writeHead(intercepted).end();

    if (url === "/me")
      return user
        ? send(200, { user: { id: user, login: `user${user}`, key: headers["x-api-key"] } })
        : send(401);
    const ticket = db.prepare("SELECT * FROM tickets WHERE id = ?").get(/^\/tickets\/(\d+)/.exec(url)?.[1]);
    if (!ticket) return send(404);
    if (!ticket.isOpen && ticket.author !== user) return send(user ? 403 : 401);
    if (method === "GET") return send(200, { ticket, notes: [{ id: 1, text: "First" }] });
    return request.body.note?.text ? send(204) : send(422, { errors: ["Text cannot be blank"] });
  });
  app.url = await listen(t, server);
  return app;
}

export function apiSource(path, url) {
  return {
    type: "sqlite",
    path,
    member: "SELECT joined AS since, name FROM users WHERE id = :subject",
    scopes: { team: "SELECT team AS id FROM memberships WHERE user = :subject" },
    api: {
      url,
      headers: { "X-Api-Key": "{token}" },
      whoami: { get: "/me", subject: "user.id", name: "user.login" },
      tokenPage: "/my/token",
    },
    tools: {
      get_ticket: { description: "Read a ticket", input: { id: "integer" }, get: "/tickets/{id}" },
      get_note: {
        description: "Read a note",
        input: { id: "integer", noteId: "integer" },
        get: "/tickets/{id}",
        pick: "notes[id = $noteId]",
      },
      get_me: { description: "Read my account", get: "/me" },
      add_note: {
        description: "Add a note",
        input: { id: "integer", text: "string", isPrivate: { type: "boolean", optional: true } },
        post: "/tickets/{id}/notes",
        body: { note: { text: "{text}", private: "{isPrivate}" } },
      },
    },
    events: {
      created: {
        description: "A ticket was opened",
        tool: "get_ticket",
        detect: { mode: "append", query: "SELECT id, team, title FROM tickets", key: "id", cursor: "id" },
        payload: { id: "integer", title: "string" },
        filters: ["title"],
      },
    },
  };
}

/** sql-desk on a source that asks that API, with Ada's and Bob's tokens linked. `edit` can change the config. */
export async function openApiDesk(t, edit = (_source) => {}, settings = {}) {
  const db = createDeskDatabase();
  const app = await startApp(t, db);
  const config = apiSource(db.name, app.url);
  await edit(config);
  const logged = [];
  const note = (fields, message) => void logged.push(JSON.stringify({ ...fields, message }));
  const logger = { debug: note, info: note, warn: note, error: note };
  const desk = await openSqlDesk(t, { db, config, logger, ...settings });
  const { clock, dataDir } = desk;

  /** As a command would, beside the server. */
  function beside(work) {
    const store = openStore(dataDir);
    const accounts = new Accounts({
      store,
      clock,
      api: { settings: config.api },
      cipher: new TokenCipher(dataDir),
    });
    const result = work({ accounts, connections: new Connections(store, clock) });
    store.close();
    return result;
  }
  const link = (subject, token = TOKENS[subject]) =>
    beside(({ accounts }) => accounts.link({ subject }, { since: "" }, { token }));
  const keyFor = (details) =>
    desk.clientFor(beside(({ connections }) => createKey(connections, details).key));
  for (const subject of Object.keys(TOKENS)) link(subject);
  return Object.assign(desk, {
    app,
    config,
    logged,
    beside,
    link,
    keyFor,
    actingAs: (subject) => keyFor({ role: "subject", subject, acts: "all" }),
  });
}

export const callTool = (client, name, input = {}) => client.call("tools/call", { name, arguments: input });

export const textOf = ({ isError, content }) => `${isError ? "Error: " : ""}${content[0].text}`;

/** For `intercept`: answers with JSON, or with text as it is. */
export function reply(response, body, status = 200, headers = {}) {
  const isText = typeof body === "string" || Buffer.isBuffer(body);
  response.writeHead(status, { "content-type": isText ? "text/plain" : "application/json", ...headers });
  return response.end(isText ? body : JSON.stringify(body));
}

/** A desk whose tools are those of the MCP server at `url`. */
export const inFrontOf = (t, url) =>
  openApiDesk(t, (source) => {
    source.upstream = { url, headers: { Authorization: "Bearer {token}" } };
    Object.assign(source.events.created, { tool: "who", scope: { team: "team" } });
  });
