import { isIP, type LookupFunction, type Socket } from "node:net";
import { createSecureContext } from "node:tls";
import ipaddr from "ipaddr.js";
import type { Dispatcher } from "undici";
import buildConnector from "undici/lib/core/connect.js";
import Agent from "undici/lib/dispatcher/agent.js";
import { within } from "../../runtime/deadline.ts";
import type { Resolver } from "../../runtime/resolver.ts";
import { awaitTunnel, requestTunnel } from "./proxy.ts";

/** The guard refused to connect. */
export class AddressRefused extends Error {
  override name = "AddressRefused";
}

// IANA has assigned only this block for global unicast. The rest of IPv6 is refused without being listed.
const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");

/** A network that has only a proxy often drops lookups of outside names, instead of refusing them. */
const LOOKUP_BEFORE_PROXY_MS = 1000;

/** How long a connection is kept where the server names no time. A handshake costs as much as fifteen POSTs. */
const IDLE_MS = 30_000;

export function isPublicAddress(address: string): boolean {
  if (!isIP(address)) return false;
  const parsed = ipaddr.parse(address);
  return parsed.range() === "unicast" && (parsed.kind() === "ipv4" || parsed.match(GLOBAL_IPV6));
}

/** What is wrong with a destination, as far as its URL shows. A name is judged when it is resolved. */
export function destinationProblem(url: URL, trustedOrigins: readonly string[]): string | undefined {
  if (trustedOrigins.includes(url.origin)) return undefined;
  if (url.protocol !== "https:") return "must use https";
  const host = url.hostname.replace(/^\[|\]$/g, "");
  return isIP(host) && !isPublicAddress(host) ? "must be on a public address" : undefined;
}

export interface GuardOptions {
  resolver: Resolver;
  trustedOrigins: readonly string[];
  /** The way to every origin that is not trusted. */
  proxy?: string;
  connectTimeoutMs: number;
  /** Closes even the sockets that are still connecting, which destroying the dispatcher does not. */
  signal?: AbortSignal;
  /** False for a new connection at every request. */
  keepAlive?: boolean;
  onConnect?(socket: Socket): void;
  onProxyFailure?(problem: string): void;
}

/**
 * A dispatcher for URLs that strangers choose. It checks the very addresses that it connects to, at every
 * connection, so a name cannot be pointed inward after it was accepted.
 *
 * A proxy looks the name up itself, so through one the guard refuses only what this machine can see to be inward.
 * Nothing is sent until the other end has shown a certificate for the name.
 */
export function createGuardedAgent(options: GuardOptions): Dispatcher {
  const { resolver, trustedOrigins, proxy, connectTimeoutMs, signal, keepAlive = true, onConnect } = options;
  // Node would otherwise make one for each connection, which is a tenth of what a connection costs.
  const secureContext = createSecureContext();
  const connector = (accept: (address: string) => boolean): buildConnector.connector =>
    buildConnector({
      timeout: connectTimeoutMs,
      secureContext,
      autoSelectFamily: true,
      lookup: lookupOnly(resolver, accept),
    });
  const connectTrusted = connector(() => true);
  const connectPublic = connector(isPublicAddress);

  const connecting = new Set<{ destroy(reason: Error): void }>();
  signal?.addEventListener("abort", () => {
    for (const attempt of connecting) attempt.destroy(signal.reason);
  });

  function open(
    connect: buildConnector.connector,
    target: buildConnector.Options,
    done: buildConnector.Callback,
  ): void {
    // undici's types leave out that a connector returns its socket.
    const socket = connect(target, (...result) => {
      connecting.delete(socket);
      if (result[1]) onConnect?.(result[1]);
      done(...result);
    }) as unknown as Socket;
    connecting.add(socket);
  }

  async function tunnelTo({ hostname, port }: URL, through: string): Promise<Socket> {
    const addresses = await within(
      LOOKUP_BEFORE_PROXY_MS,
      resolver(hostname).catch(() => []),
    );
    if (addresses?.every(isPublicAddress) === false) throw new AddressRefused("must be on a public address");
    signal?.throwIfAborted();
    const request = requestTunnel(through, `${hostname}:${port || 443}`);
    connecting.add(request);
    const tunnel = awaitTunnel(request, connectTimeoutMs).finally(() => connecting.delete(request));
    tunnel.catch((error) => options.onProxyFailure?.(error.message));
    return tunnel;
  }

  return new Agent({
    pipelining: keepAlive ? 1 : 0,
    keepAliveTimeout: IDLE_MS,
    connect(target, done) {
      const url = new URL(`${target.protocol}//${target.host}`);
      const problem = destinationProblem(url, trustedOrigins);
      if (problem) return done(new AddressRefused(problem), null);
      if (trustedOrigins.includes(url.origin)) return open(connectTrusted, target, done);
      if (!proxy) return open(connectPublic, target, done);
      tunnelTo(url, proxy)
        .then((httpSocket) => open(connectPublic, { ...target, httpSocket }, done))
        .catch((error) => done(error, null));
    },
  });
}

// With autoSelectFamily, Node always asks for the whole list of addresses.
function lookupOnly(resolver: Resolver, accept: (address: string) => boolean): LookupFunction {
  const resolve = async (hostname: string): Promise<{ address: string; family: number }[]> => {
    const addresses = await resolver(hostname);
    if (addresses.length === 0) throw new Error(`${hostname} has no address`);
    if (!addresses.every(accept)) throw new AddressRefused("must be on a public address");
    return addresses.map((address) => ({ address, family: isIP(address) }));
  };
  return (hostname, _options, done) =>
    resolve(hostname).then(
      (addresses) => done(null, addresses),
      (error) => done(error, []),
    );
}

/** A URL in the two parts that the agent takes. */
export function targetOf(url: string): { origin: string; path: string } {
  const { origin, pathname, search } = new URL(url);
  return { origin, path: pathname + search };
}
