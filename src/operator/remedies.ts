// What `why` and the pages say of a failure, and advise.
import type { EventKind } from "../source/catalog.ts";

const FAILURES: Record<string, string> = {
  connection_refused: "no connection could be made",
  timeout: "no answer in time",
  tls_error: "bad certificate, or TLS failed",
  http_4xx: "the receiver answered 4xx",
  http_5xx: "the receiver answered 5xx",
};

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

export const MEND_ROW = "Mend the query or the payload's types. The admin page shows the row.";
export const SUBSCRIBE_AGAIN = "Have the client subscribe again.";

/** Why a request to a receiver failed. */
export function failureInWords(reason: string): string {
  return FAILURES[reason] ?? reason.replaceAll("_", " ");
}

export function remedyFor(reason: string | null): string {
  return REMEDIES[reason ?? ""] ?? "Look at the receiver's log.";
}

/** Wakeline follows the app's permissions, so no remedy ever asks for those to be widened. */
export function followsTheApp({ scope, tool, confirmedBy }: EventKind): string {
  const rules = [
    scope !== "everyone" && "the scope's query",
    confirmedBy && `the request that ${tool} makes`,
  ];
  const doubt = rules.filter(Boolean).join(" or ");
  return `Wakeline sends only what the app lets them see.${doubt && ` If the app does show them this, check ${doubt}.`}`;
}
