import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { Config } from "../../config/load.ts";
import { listenUrl } from "../../config/settings.ts";
import { openSource } from "../../config/source.ts";
import { checkOptions } from "../../instance.ts";
import { failedSweeps } from "../../operator/health.ts";
import { SECOND } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { lockDataDir } from "../../store/lock.ts";
import { Supervisor } from "../../supervisor.ts";
import { createNodeHandler } from "../../web/node-handler.ts";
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
  /** The address that it listens on. */
  url: string;
  /** Resolves once every event type has had its first sweep, to a line for each that failed. */
  start(): Promise<string[]>;
  /** Goes on under a config with the same `listen` and `dataDir`. */
  swap(config: Config): Promise<void>;
  stop(): Promise<void>;
}

/** Puts a config's Wakeline on its port. The caller starts it. */
export async function openServer(config: Config, logger: Logger): Promise<RunningServer> {
  const { settings } = config;
  // A second server would otherwise be told only that the port is taken.
  lockDataDir(settings.dataDir)();
  const source = await blamingConfig(() => openSource(config.source, { logger }));
  const http = await listen(settings.listen);
  const listening = { ...settings.listen, port: (http.address() as AddressInfo).port };
  const options = { listen: listening, logger };
  const setup = await blamingConfig(() => checkOptions({ ...settings, ...options, source }));
  const supervisor = new Supervisor(setup, 0);
  const handle = createNodeHandler((request) => supervisor.fetch(request));
  serveOnBoundedSockets(http, handle);

  async function start(): Promise<string[]> {
    const startedAt = Date.now();
    await supervisor.start();
    // A stop or a reload may have closed it meanwhile.
    const store = supervisor.instance?.core.store;
    try {
      const failed = store?.db.open ? failedSweeps(store, startedAt) : [];
      return failed.map(({ name, error }) => `No ${name} can be found: ${error}`);
    } catch (error) {
      return [`The data folder cannot be read: ${messageOf(error)}`];
    }
  }

  async function swap(next: Config): Promise<void> {
    const opened = await openSource(next.source, { logger });
    try {
      await supervisor.swap(checkOptions({ ...next.settings, ...options, source: opened }));
    } catch (error) {
      if (opened !== supervisor.setup.source) await opened.close?.();
      throw error;
    }
  }

  async function stop(): Promise<void> {
    const closed = once(http.close(), "close");
    await supervisor.stop();
    http.closeIdleConnections();
    const cutOff = setTimeout(() => http.closeAllConnections(), LAST_ANSWERS_MS);
    await closed;
    clearTimeout(cutOff);
  }
  return { url: listenUrl(listening), start, swap, stop };
}

/** Marks the mistakes that `work` finds as the config's. */
export async function blamingConfig<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof UsageError
      ? new UsageError(error.message, { code: "WAKELINE_BAD_CONFIG" })
      : error;
  }
}

async function listen({ host, port }: Config["settings"]["listen"]): Promise<Server> {
  const http = createServer({ ...HTTP_LIMITS, IncomingMessage: GatheringRequest }).listen(port, host);
  await once(http, "listening").catch((error) => {
    const message = `Cannot listen on ${host}:${port} (${messageOf(error)}). Change "listen" in the config, or pass --port.`;
    throw new UsageError(message, { code: "WAKELINE_CANNOT_LISTEN" });
  });
  return http;
}
