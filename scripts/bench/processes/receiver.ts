// The HTTPS receiver. It answers challenges, never answers a path under /hung, and counts the rest.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { answerParent, nowMs } from "../child.ts";

const [keyFile = "", certFile = ""] = process.argv.slice(2);
let count = 0;
let hung = 0;
let lastAt = 0;
let waiter: { total: number; done: (at: number) => void } | undefined;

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
      response.end();
      lastAt = nowMs();
      if (++count === waiter?.total) waiter.done(lastAt);
    });
  },
);

server.listen(0, "127.0.0.1", () =>
  answerParent({
    origin: () => `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    count: () => count,
    hung: () => hung,
    /** When the count reached `total`. */
    reached: (total: number) =>
      new Promise((done) => {
        waiter = { total, done };
        if (count >= total) done(lastAt);
      }),
  }),
);
