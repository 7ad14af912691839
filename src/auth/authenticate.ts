import type { Settings } from "../config/settings.ts";
import type { Identify } from "../embedding.ts";
import type { Caller } from "../feed/caller.ts";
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

/** Tries what we issued, then an embedding host's own check, then an outside issuer's tokens. */
export function createAuthenticator(
  parts: HostCallerParts & { settings: Settings },
  auth: Auth,
  askHost?: Identify<Request>,
): Authenticator {
  const { settings, connections, members, access, clock } = parts;
  const ownOrigin = new URL(settings.publicUrl).origin;

  /** Another site's page proves nothing by the cookies, or the network, of the browser that shows it. */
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
      const token = bearerToken(request);
      return (
        callerOf(useKey(connections, token ?? "")) ??
        (token && auth.server ? await auth.useToken(token) : undefined) ??
        (askHost && (await hostCaller({ connections, members, access, clock }, () => askHost(request)))) ??
        (token && !auth.server ? auth.useToken(token) : undefined)
      );
    },
    // RFC 6750 §3.1: no error code where no credential was sent.
    challenge: (request) => challenge(settings, bearerToken(request) ? "invalid_token" : undefined),
  };
}
