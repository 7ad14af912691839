import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { Wakeline } from "../api.ts";
import type { Config } from "../config/load.ts";
import { listenUrl } from "../config/settings.ts";
import { openSource } from "../config/source.ts";
import { SECOND } from "../runtime/clock.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import { lockDataDir } from "../store/lock.ts";
import { createWakeline } from "../wakeline.ts";
import { GatheringRequest, serveOnBoundedSockets } from "./sockets.ts";

const HTTP_LIMITS = {
  headersTimeout: 10 * SECOND,
  requestTimeout: 30 * SECOND,
  connectionsCheckingInterval: SECOND,
  // Longer than a proxy keeps an idle connection, so that it never reuses one that we have just closed.
  keepAliveTimeout: 125 * SECOND,
};
const LAST_ANSWERS_MS = SECOND;

export interface RunningServer {
  wakeline: Wakeline;
  /** The address that it listens on. */
  url: string;
  stop(): Promise<void>;
}

/** Puts a config's Wakeline on its port. The caller starts it. */
export async function openServer(
  { settings, source: sourceConfig }: Config,
  logger: Logger,
): Promise<RunningServer> {
  // A second server would otherwise be told only that the port is taken.
  lockDataDir(settings.dataDir)();
  const source = await openSource(sourceConfig, { logger });
  const http = await listen(settings.listen);
  const listening = { ...settings.listen, port: (http.address() as AddressInfo).port };
  const wakeline = createWakeline({ ...settings, listen: listening, source, logger });
  serveOnBoundedSockets(http, wakeline.nodeHandler);

  async function stop(): Promise<void> {
    const closed = once(http.close(), "close");
    await wakeline.stop();
    http.closeIdleConnections();
    const cutOff = setTimeout(() => http.closeAllConnections(), LAST_ANSWERS_MS);
    await closed;
    clearTimeout(cutOff);
  }
  return { wakeline, url: listenUrl(listening), stop };
}

async function listen({ host, port }: Config["settings"]["listen"]): Promise<Server> {
  const http = createServer({ ...HTTP_LIMITS, IncomingMessage: GatheringRequest }).listen(port, host);
  await once(http, "listening").catch((error) => {
    throw new UsageError(
      `Cannot listen on ${host}:${port} (${messageOf(error)}). Change "listen" in the config, or pass --port.`,
    );
  });
  return http;
}
