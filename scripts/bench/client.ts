import { randomBytes, randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { request } from "undici";

const SECRET = `whsec_${randomBytes(32).toString("base64")}`;
const META = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
};

/** Wakeline or the peer. */
export interface Target {
  origin: string;
  ingestKey: string;
  /** The key of user `n`. */
  keyOf(n: number): string;
}

export interface Polled {
  events: unknown[];
  cursor: string;
  hasMore: boolean;
  nextPollMs: number;
}

type Params = { name: string } & Record<string, unknown>;

export async function call<Result>(
  target: Target,
  user: number,
  method: string,
  params: Params,
): Promise<Result> {
  const { body } = await send(target, user, method, params);
  const { result, error } = (await body.json()) as { result: Result; error?: { message: string } };
  if (error) throw new Error(`${method}: ${error.message}`);
  return result;
}

export function send(target: Target, user: number, method: string, params: Params) {
  return request(`${target.origin}/mcp`, {
    method: "POST",
    headers: {
      authorization: `Bearer ${target.keyOf(user)}`,
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": "2026-07-28",
      "mcp-method": method,
      "mcp-name": params.name,
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta: META } }),
  });
}

export interface Wish {
  user: number;
  url: string;
  name?: string;
  arguments?: object;
}

export async function subscribeAll(
  target: Target,
  count: number,
  wishOf: (n: number) => Wish,
): Promise<void> {
  const inTurn = pLimit(16);
  const subscribe = ({ user, url, ...rest }: Wish): Promise<unknown> =>
    call(target, user, "events/subscribe", {
      name: "pushed",
      ...rest,
      delivery: { mode: "webhook", url, secret: SECRET },
    });
  await Promise.all(Array.from({ length: count }, (_, n) => inTurn(subscribe, wishOf(n))));
}

export async function ingest(target: Target, count: number, data: object = {}): Promise<void> {
  const batch = Array.from({ length: count }, (_, n) => ({
    name: "pushed",
    id: randomUUID(),
    data: { ticketId: String(n), title: "The printer is on fire", teamId: 1, ...data },
  }));
  const headers = { authorization: `Bearer ${target.ingestKey}`, "content-type": "application/json" };
  const { statusCode, body } = await request(`${target.origin}/ingest`, {
    method: "POST",
    headers,
    body: JSON.stringify(batch),
  });
  const answer = await body.text();
  if (statusCode !== 202) throw new Error(`/ingest: ${answer}`);
}
