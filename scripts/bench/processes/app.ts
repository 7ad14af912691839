// An app's API that answers after a fixed time. Each person sees one ticket in `oneIn`, and a token is its person's id.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { answerParent } from "../child.ts";

const [delayMs = 0, oneIn = 1, bytes = 0] = process.argv.slice(2).map(Number);
const body = "x".repeat(bytes);
let requests = 0;
let isDown = false;

function answerTo(path: string, token: string): [status: number, body: object] {
  if (isDown) return [503, {}];
  if (!/^\d+$/.test(token)) return [401, {}];
  if (path === "/me") return [200, { id: token }];
  const id = Number(path.slice(1));
  return (7 * id + Number(token)) % oneIn === 0 ? [200, { id, title: "A ticket", body }] : [404, {}];
}

const server = createServer((request, response) => {
  requests++;
  const [status, answer] = answerTo(String(request.url), String(request.headers["x-token"]));
  const headers = { "content-type": "application/json" };
  setTimeout(() => response.writeHead(status, headers).end(JSON.stringify(answer)), delayMs);
});
await once(server.listen(0, "127.0.0.1"), "listening");
answerParent({
  origin: () => `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
  requests: () => requests,
  setDown(value: boolean) {
    isDown = value;
  },
});
