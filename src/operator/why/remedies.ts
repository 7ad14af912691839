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
