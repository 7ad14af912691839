import { INTERNAL_ERROR, ProtocolError } from "@modelcontextprotocol/server";
import { type ClientKind, refusalOnWire, type WireError } from "../feed/client-profiles.ts";
import { HostUnavailable, Refusal } from "../feed/refusal.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Subscriptions } from "../webhooks/subscriptions/subscriptions.ts";

const OUR_FAILURE = { message: "The request failed on our side. Try again shortly.", reason: undefined };

/** What a client is told of an error. The cause of a failure may quote the host's SQL, so only the log gets it. */
export function errorOnWire(error: unknown, client: ClientKind, logger: Logger): WireError {
  if (error instanceof Refusal) return refusalOnWire(error, client);
  const { message, reason } = error instanceof HostUnavailable ? error : OUR_FAILURE;
  if (!reason) logger.error({ error: messageOf(error) }, "a request failed");
  return { code: INTERNAL_ERROR, message, data: { reason, retryable: true } };
}

/** Waits to learn who calls. If the host cannot say, the request may have been a refresh, so the outage is noted. */
export function notingOutage<Who>(subscriptions: Subscriptions, finding: Promise<Who>): Promise<Who> {
  return finding.catch((error) => {
    if (error instanceof HostUnavailable) subscriptions.noteOutage();
    throw error;
  });
}

/** `errorOnWire`, as the SDK wants it thrown from a handler. */
export function protocolError(error: unknown, client: ClientKind, logger: Logger): ProtocolError {
  const { code, message, data } = errorOnWire(error, client, logger);
  return new ProtocolError(code, message, data);
}
