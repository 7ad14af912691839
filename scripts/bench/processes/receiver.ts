// The HTTPS receiver. It answers challenges, and counts the deliveries that it takes. Under /hung it never answers,
// under /slow it takes 300 ms, under /limited it takes 100 a second and says 429 to the rest.
import { readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { answerParent, nowMs } from "../child.ts";
import { LIMIT_PER_SECOND, SLOW_MS } from "../measure.ts";

const [keyFile = "", certFile = ""] = process.argv.slice(2);
let count = 0;
let hung = 0;
let lastAt = 0;
let refused = 0;
let allowance = { second: 0, used: 0 };
/** Ticket id → when the event of a ticket named "new-…" first came. */
const firstSeen = new Map<string, number>();
let waiter: { total: number; done: (at: number) => void } | undefined;

function acknowledge(response: ServerResponse): void {
  response.end();
  lastAt = nowMs();
  if (++count === waiter?.total) waiter.done(lastAt);
}

function isAllowed(): boolean {
  const second = Math.floor(nowMs() / 1000);
  if (second !== allowance.second) allowance = { second, used: 0 };
  if (++allowance.used > LIMIT_PER_SECOND) refused++;
  return allowance.used <= LIMIT_PER_SECOND;
}

const server = createServer(
  { key: readFileSync(keyFile), cert: readFileSync(certFile), keepAliveTimeout: 60_000 },
  (request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      if (String(request.headers["webhook-id"]).startsWith("msg_verification")) {
        return void response.end(
          JSON.stringify({ challenge: JSON.parse(Buffer.concat(chunks).toString()).challenge }),
        );
      }
      if (request.url?.startsWith("/hung")) return void hung++;
      if (request.url?.startsWith("/limited") && !isAllowed()) return void response.writeHead(429).end();
      if (!request.url?.startsWith("/slow")) return acknowledge(response);
      const [id] = /new-\w+/.exec(Buffer.concat(chunks).toString()) ?? [];
      if (id && !firstSeen.has(id)) firstSeen.set(id, nowMs());
      setTimeout(acknowledge, SLOW_MS, response);
    });
  },
);

server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }, () =>
  answerParent({
    origin: () => `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    count: () => count,
    hung: () => hung,
    hangUp: () => server.closeIdleConnections(),
    refused: () => refused,
    firstSeen: (id: string) => firstSeen.get(id) ?? null,
    /** When the count reached `total`. */
    reached: (total: number) =>
      new Promise((done) => {
        waiter = { total, done };
        if (count >= total) done(lastAt);
      }),
  }),
);
