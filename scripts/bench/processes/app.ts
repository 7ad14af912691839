// An app's API that lets everybody see everything, after a fixed time.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { answerParent } from "../child.ts";

const delayMs = Number(process.argv[2]);
const server = createServer((request, response) => {
  setTimeout(() => response.end(JSON.stringify({ id: request.headers["x-token"] })), delayMs);
});
await once(server.listen(0, "127.0.0.1"), "listening");
answerParent({ origin: () => `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
