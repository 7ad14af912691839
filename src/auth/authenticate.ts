import type { Settings } from "../config/settings.ts";
import type { Identify } from "../embedding.ts";
import type { Caller } from "../feed/caller.ts";
import type { Awaitable } from "../source/contract.ts";
import type { Auth } from "./auth.ts";
import { callerOf } from "./connections.ts";
import { type HostCallerParts, hostCaller } from "./host-identity.ts";
import { bearerToken, useKey } from "./keys.ts";
import { challenge } from "./oauth/metadata.ts";

/** Finds out who sent a request to the MCP endpoint. */
export interface Authenticator {
  /** undefined for a missing or dead credential. Throws HostUnavailable if it cannot be checked right now. */
  authenticate(request: Request): Promise<Caller | undefined>;
  /** The `WWW-Authenticate` header of the 401 for this request. */
  challenge(request: Request): string;
}

/** Who a request is from, or nothing to let the next way try. */
type WayIn = (request: Request) => Awaitable<Caller | undefined>;

export function createAuthenticator(
  parts: HostCallerParts & { settings: Settings },
  auth: Auth,
  askHost?: Identify<Request>,
): Authenticator {
  const { settings, connections } = parts;
  // What we issued comes first, so that a live key or token is not shown to the host.
  const waysIn = [
    byToken((key) => callerOf(useKey(connections, key))),
    auth.useOwnToken && byToken(auth.useOwnToken),
    askHost && ((request: Request) => hostCaller(parts, () => askHost(request))),
    auth.useOutsideToken && byToken(auth.useOutsideToken),
  ].filter((way) => way !== undefined);
  const ownOrigin = new URL(settings.publicUrl).origin;

  /** From another site's page only a bearer token counts, since the cookies and the network are the browser's. */
  function credentialsOf(request: Request): Request | undefined {
    if ((request.headers.get("origin") ?? ownOrigin) === ownOrigin) return request;
    const token = bearerToken(request);
    if (!token) return undefined;
    return new Request(request.url, {
      method: request.method,
      headers: { authorization: `Bearer ${token}` },
    });
  }

  return {
    async authenticate(received) {
      const request = credentialsOf(received);
      if (!request) return undefined;
      for (const way of waysIn) {
        const caller = await way(request);
        if (caller) return caller;
      }
      return undefined;
    },
    // RFC 6750 §3.1: no error code where no credential was sent.
    challenge: (request) => challenge(settings, bearerToken(request) ? "invalid_token" : undefined),
  };
}

function byToken(use: (token: string) => ReturnType<WayIn>): WayIn {
  return (request) => {
    const token = bearerToken(request);
    return token ? use(token) : undefined;
  };
}
