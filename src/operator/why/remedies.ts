import type { EventKind } from "../../source/catalog.ts";
import type { Attempt } from "./records.ts";

const REMEDIES: Record<string, string> = {
  address_refused:
    "A callback needs HTTPS and a public address. For a receiver of your own, add its origin to webhooks.trustedOrigins.",
  challenge_failed: "The receiver must answer the verification request with its challenge.",
  connection_refused:
    "See that the receiver is up, and that this machine can look up its name and reach it, directly or through webhooks.proxy.",
  timeout:
    "The receiver must answer within webhooks.timeoutSeconds. A firewall that drops outgoing traffic looks the same.",
  tls_error: "See to the receiver's certificate. For a private authority, set NODE_EXTRA_CA_CERTS.",
  http_4xx:
    "The receiver turns the request away or redirects it. If it rejects the signature, check its secret and this machine's clock.",
  http_5xx: "The receiver is failing. Look at its log.",
};

/** What to do about a failed verification or attempt, given the reason that was recorded. */
export function remedyFor(reason: string | null): string {
  return REMEDIES[reason ?? ""] ?? "Look at the receiver's log.";
}

export const MEND_ROW = "Mend the query or the payload's types. The admin page shows the row.";
export const ASK_AGAIN =
  "Events wait until the client asks. See that it is running, or have it use a webhook.";
export const SUBSCRIBE_AGAIN = "Have the client subscribe again.";
export const OTHER_ARGUMENTS =
  "If they want these, have the client watch with other arguments, or with none.";
export const REDELIVER = "/admin/deliveries can send it again.";

/** Wakeline follows the app's permissions, so no remedy ever asks for those to be widened. */
export function followsTheApp({ scope, tool, confirmedBy }: EventKind): string {
  const rules = [
    scope !== "everyone" && "the scope's query",
    confirmedBy && `the request that ${tool} makes`,
  ];
  const doubt = rules.filter(Boolean).join(" or ");
  return `Wakeline sends only what the app lets them see.${doubt && ` If the app does show them this, check ${doubt}.`}`;
}

export function releaseOrDiscard(name: string): string {
  return `"wakeline release ${name}" sends them, and "wakeline discard ${name}" drops them.`;
}

/** What the receiver answered, as in "HTTP 503". */
export function answerOf({ status, error }: Attempt): string {
  return status ? `HTTP ${status}` : (error ?? "no answer");
}

/** What to do about an attempt that did not deliver its event. */
export function remedyAfter({ outcome, error }: Attempt): string {
  if (outcome === "throttled")
    return "The receiver asked for a pause. Nothing is lost. If it goes on, look at its rate limit.";
  if (outcome === "gave_up") return `${remedyFor(error)} No retries are left; ${REDELIVER}`;
  if (outcome === "declined") return `After a 410 or 413 an event is not tried again; ${REDELIVER}`;
  if (outcome === "expired")
    return "It passed retentionDays unsent, or the app's API left its check unanswered for an hour. The client is told of a gap.";
  return remedyFor(error);
}
