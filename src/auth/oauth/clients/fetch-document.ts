import pLimit from "p-limit";
import request from "undici/lib/api/api-request.js";
import { SECOND } from "../../../runtime/clock.ts";
import {
  AddressRefused,
  createGuardedAgent,
  type GuardOptions,
  targetOf,
} from "../../../webhooks/http/address-guard.ts";
import { invalidClient, OAuthError, PublisherBlocks, unavailable } from "../errors.ts";

const TIMEOUT_MS = 5 * SECOND;
const MAX_BYTES = 64 * 1024;

export type Guard = Pick<GuardOptions, "resolver" | "trustedOrigins" | "proxy">;

/** Reads a document that a client publishes. */
export type FetchDocument = (clientId: string, url: string) => Promise<unknown>;

/**
 * The process has two threads for name lookups, and a lookup cannot be cancelled. So clients without a grant
 * take turns, and their slow names cannot hold up webhooks, the host's database or anyone's refresh.
 */
export function createDocumentFetcher(guard: Guard, hasGrant: (clientId: string) => boolean): FetchDocument {
  const inTurn = pLimit(1);
  return (clientId, url) => {
    const deadline = AbortSignal.timeout(TIMEOUT_MS);
    const resolveInTurn: Guard["resolver"] = (name) =>
      inTurn(() => {
        deadline.throwIfAborted();
        return guard.resolver(name);
      });
    return fetchDocument(url, hasGrant(clientId) ? guard : { ...guard, resolver: resolveInTurn }, deadline);
  };
}

/**
 * Reads JSON from a URL that a stranger chose: a client's metadata or its keys. Redirects are not followed.
 * Throws `invalid_client` when the answer is a definite no, and a retryable error when there is no answer.
 */
async function fetchDocument(url: string, guard: Guard, signal: AbortSignal): Promise<unknown> {
  const refused = (problem: string): OAuthError => invalidClient(`${url} ${problem}`);
  // These are rare, so each has a connection of its own and nothing stays open.
  const dispatcher = createGuardedAgent({ ...guard, connectTimeoutMs: TIMEOUT_MS });
  try {
    const headers = { accept: "application/json", "user-agent": "Wakeline" };
    const options = { ...targetOf(url), method: "GET", headers, signal };
    const { statusCode, body } = await request.call(dispatcher, options);
    if (statusCode !== 200) {
      await body.dump({ limit: 1 });
      if (statusCode === 404 || statusCode === 410) throw refused("was not found");
      if (statusCode === 401 || statusCode === 403) throw new PublisherBlocks(url, statusCode);
      throw unavailable(`${url} answers with HTTP ${statusCode}`);
    }
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of body) {
      size += chunk.length;
      if (size > MAX_BYTES) throw refused(`is larger than ${MAX_BYTES} bytes`);
      chunks.push(chunk);
    }
    return await new Response(Buffer.concat(chunks)).json();
  } catch (error) {
    if (error instanceof OAuthError) throw error;
    if (error instanceof AddressRefused) throw refused(error.message);
    throw unavailable(`${url} could not be read as JSON`, error);
  } finally {
    await dispatcher.destroy();
  }
}
