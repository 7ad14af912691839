// The peer: the official SDK's in-memory EventsExtension, with a keep-alive undici sender.
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { EventsExtension } from "@modelcontextprotocol/server/ext/events";
import { H3, toNodeHandler } from "h3/node";
import { request } from "undici";
import { z } from "zod";
import { answerParent } from "../child.ts";

const events = new EventsExtension({
  webhookTtlMs: 86_400_000,
  trustedOrigins: process.argv.slice(2),
  getPrincipal: ({ http }) => http?.authInfo?.token ?? null,
  async webhookSender({ url, headers, body, signal }) {
    const answer = await request(url, { method: "POST", headers, body, signal });
    return { status: answer.statusCode, body: await answer.body.text() };
  },
});
const pushed = events.registerEvent("pushed", {
  emitOnly: true,
  payloadSchema: z.object({ ticketId: z.string(), title: z.string() }),
});
const mcp = createMcpHandler(() => new McpServer({ name: "peer", version: "1" }, { extensions: [events] }));

const app = new H3()
  .post("/mcp", async ({ req }) => {
    const authInfo = { token: req.headers.get("authorization") ?? "", clientId: "bench", scopes: [] };
    return mcp.fetch(req, { authInfo, parsedBody: await req.json() });
  })
  .post("/ingest", async ({ req }) => {
    const batch = (await req.json()) as { id: string; data: { ticketId: string; title: string } }[];
    await Promise.all(batch.map(({ id, data }) => pushed.emit({ eventId: id, data })));
    return new Response(null, { status: 202 });
  });

const server = createServer(toNodeHandler(app)).listen(0, "127.0.0.1", () =>
  answerParent({ origin: () => `http://127.0.0.1:${(server.address() as AddressInfo).port}` }),
);
