// The limit: a bare loop of signed keep-alive POSTs, with no storage and no access check.
import { createHmac, randomBytes } from "node:crypto";
import { request } from "undici";
import { answerParent } from "../child.ts";

const AT_ONCE = 64;
const key = randomBytes(32);

async function post(origin: string, n: number): Promise<void> {
  const [id, timestamp] = [`evt_${n}`, String(Math.floor(Date.now() / 1000))];
  const data = { ticketId: String(n), title: "The printer is on fire", tool: "get_ticket" };
  const body = JSON.stringify({
    eventId: id,
    name: "pushed",
    timestamp: new Date().toISOString(),
    data,
    cursor: String(n),
  });
  const headers = {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": `v1,${createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64")}`,
    "x-mcp-subscription-id": `sub_${n % 100}`,
  };
  await (await request(`${origin}/${n % 100}`, { method: "POST", headers, body })).body.dump();
}

answerParent({
  async send(origin: string, total: number) {
    let next = 0;
    const loop = async (): Promise<void> => {
      while (next < total) await post(origin, next++);
    };
    await Promise.all(Array.from({ length: AT_ONCE }, loop));
  },
});
