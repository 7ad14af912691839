import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";

export interface LocalServer {
  url: string;
  close(): void;
}

/** Serves on loopback: on `port`, or on a free one. */
export async function serveLocally(handle: RequestListener, port = 0): Promise<LocalServer> {
  const server = createServer(handle).listen(port, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, close: () => server.close().closeAllConnections() };
}
