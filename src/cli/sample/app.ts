// The sample help desk's own API. It stands in for a real app, and knows nothing of Wakeline.

import type Database from "better-sqlite3";
import { H3, type H3Event, HTTPError, readBody, toNodeHandler } from "h3/node";
import { bearerToken } from "../../auth/keys.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { type LocalServer, serveLocally } from "../common/loopback.ts";

export interface SampleUser {
  id: number;
  name: string;
  token: string;
}

/** Serves a sample's database on loopback. People see the tickets of their own team. */
export async function startSampleApp(
  db: Database.Database,
  port: number,
  onReply: (user: string, ticketId: number, text: string) => void = () => {},
): Promise<LocalServer & { users: SampleUser[] }> {
  const users = db.prepare<[], SampleUser>("SELECT id, name, token FROM users").all();

  function userOf({ req }: H3Event): Omit<SampleUser, "token"> {
    const find = db.prepare<[unknown], SampleUser>(
      "SELECT id, name FROM users WHERE token = ? AND active = 1",
    );
    const user = find.get(bearerToken(req) ?? null);
    if (!user) throw new HTTPError({ status: 401, message: "Send your token" });
    return user;
  }

  function ticketOf(event: H3Event): { id: number } {
    const find = db.prepare<unknown[], { id: number }>(`
      SELECT id, title, body, priority, status FROM tickets
      WHERE id = ? AND team_id IN (SELECT team_id FROM memberships WHERE user_id = ?)`);
    const ticket = find.get(event.context.params?.id, userOf(event).id);
    if (!ticket) throw new HTTPError({ status: 404, message: "There is no such ticket in your team" });
    return ticket;
  }

  const app = new H3({ silent: true })
    .get("/me", userOf)
    .get("/tokens", () => users.map(({ name, token }) => `${name}: ${token}\n`).join(""))
    .get("/tickets/:id", (event) => {
      const ticket = ticketOf(event);
      const replies = db.prepare(
        "SELECT name, text FROM replies JOIN users ON users.id = user_id WHERE ticket_id = ?",
      );
      return { ...ticket, replies: replies.all(ticket.id) };
    })
    .post("/tickets/:id/replies", async (event) => {
      const [ticket, user] = [ticketOf(event), userOf(event)];
      const text = (await readBody<{ text?: unknown }>(event))?.text;
      if (typeof text !== "string" || text === "")
        throw new HTTPError({ status: 422, message: "A reply needs text" });
      const id = addReply(db, ticket.id, user.id, text);
      onReply(user.name, ticket.id, text);
      return { id, name: user.name, text };
    });

  const server = await serveLocally(toNodeHandler(app), port).catch((error) => {
    throw new UsageError(`The sample cannot listen on port ${port} (${messageOf(error)}). Pass --port.`);
  });
  return { ...server, users };
}

export function addReply(db: Database.Database, ticketId: number, userId: number, text: string): number {
  const insert = db.prepare("INSERT INTO replies (ticket_id, user_id, text) VALUES (?, ?, ?)");
  return Number(insert.run(ticketId, userId, text).lastInsertRowid);
}
