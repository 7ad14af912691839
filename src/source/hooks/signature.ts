// Tells the app's own calls from anybody else's. Each known scheme is an HMAC as a config could describe it, or a
// header that is the secret itself.
//
// Example: Stripe sends "t=1700000000,v1=5f3a…,v1=09bc…". One v1 must be the HMAC of "1700000000." and the raw body,
// and that time must be within five minutes of ours.
import { createHmac, hash, timingSafeEqual } from "node:crypto";
import { MINUTE, SECOND } from "../../runtime/clock.ts";
import { childOf } from "../../runtime/outline.ts";
import { idText } from "../ids.ts";
import type { Hmac, HookConfig, SchemeName } from "./config.ts";
import type { Hook, HookHeaders } from "./contract.ts";

const TOLERANCE_MS = 5 * MINUTE;
/** A Unix time above this counts milliseconds. */
const MAX_SECONDS = 1e11;

interface Scheme extends Partial<Hmac> {
  header: string;
  /** The header is the secret, and nothing is signed. */
  isPlain?: true;
  keyOf?(secret: string): Buffer;
  /** The body's field with the time of sending. */
  sentAtField?: string;
  /** The header or the body's field with a delivery's id. Without one, equal bytes are one delivery. */
  idHeader?: string;
  idField?: string;
}

const SCHEMES: Record<SchemeName, Scheme> = {
  authorization: { header: "authorization", isPlain: true },
  ghost: { header: "x-ghost-signature", prefix: "sha256=", signed: "{body}{timestamp}" },
  gitea: { header: "x-hub-signature-256", prefix: "sha256=", idHeader: "x-gitea-delivery" },
  github: { header: "x-hub-signature-256", prefix: "sha256=", idHeader: "x-github-delivery" },
  gitlab: { header: "x-gitlab-token", isPlain: true },
  linear: { header: "linear-signature", sentAtField: "webhookTimestamp", idHeader: "linear-delivery" },
  "standard-webhooks": {
    header: "webhook-signature",
    prefix: "v1,",
    encoding: "base64",
    signed: "{webhook-id}.{timestamp}.{body}",
    timestamp: "webhook-timestamp",
    keyOf: (secret) => Buffer.from(secret.replace(/^whsec_/, ""), "base64"),
    idHeader: "webhook-id",
  },
  stripe: { header: "stripe-signature", prefix: "v1=", signed: "{timestamp}.{body}", idField: "id" },
  woocommerce: { header: "x-wc-webhook-signature", encoding: "base64" },
};

export function hookOf({ verify, secret }: HookConfig): Hook {
  const scheme: Scheme = typeof verify === "string" ? SCHEMES[verify] : verify;
  const { prefix = "", algorithm = "sha256", encoding = "hex", signed = "{body}", sentAtField } = scheme;
  const [header, timeHeader] = [scheme.header.toLowerCase(), scheme.timestamp?.toLowerCase()];
  const key = scheme.keyOf?.(secret) ?? secret;
  // Literal text, and the name of a placeholder at each odd index.
  const parts = signed.split(/\{([\w-]+)\}/);
  const hasTime = timeHeader !== undefined || signed.includes("{timestamp}");
  // A header holds several signatures while a secret is being replaced.
  const signatures = new RegExp(`(?:^|[\\s,;])${prefix.replace(/\W/g, "\\$&")}([\\w+/=-]+)`, "g");

  function isGenuine(offered: string, bytes: Buffer, values: HookHeaders): boolean {
    if (scheme.isPlain) return [secret, `Bearer ${secret}`].some((one) => areSame(one, offered));
    const hmac = createHmac(algorithm, key);
    for (const [at, part] of parts.entries())
      hmac.update(at % 2 === 0 ? part : part === "body" ? bytes : (values[part.toLowerCase()] ?? ""));
    const expected = hmac.digest();
    return Array.from(offered.matchAll(signatures), ([, text = ""]) => Buffer.from(text, encoding)).some(
      (given) => given.length === expected.length && timingSafeEqual(given, expected),
    );
  }

  return {
    isSigned: (headers) => Boolean(headers[header]),
    open({ bytes, headers: { [header]: offered = "", ...headers }, now }, parse) {
      const timestamp = (timeHeader ? headers[timeHeader] : /(?:^|[\s,;])t=(\d+)/.exec(offered)?.[1]) ?? "";
      if (!isGenuine(offered, bytes, { ...headers, timestamp })) return "wrong_signature";
      if (hasTime && isStale(timestamp, now)) return "stale";
      const body = parse(bytes);
      if (sentAtField && isStale(childOf(body, sentAtField), now)) return "stale";
      const id = scheme.idField ? idText(childOf(body, scheme.idField)) : headers[scheme.idHeader ?? ""];
      return { body, headers, id: id || hash("sha256", bytes) };
    },
  };
}

/** Compares digests, so that the time it takes does not even give away the secret's length. */
function areSame(a: string, b: string): boolean {
  return timingSafeEqual(hash("sha256", a, "buffer"), hash("sha256", b, "buffer"));
}

/** A time that is missing, or is not a number, counts as stale. */
function isStale(sentAt: unknown, now: number): boolean {
  const time = Number(sentAt);
  return !(Math.abs((time > MAX_SECONDS ? time : time * SECOND) - now) <= TOLERANCE_MS);
}
