import { createHmac } from "node:crypto";

const PREFIX = "whsec_";

/** The key in a `whsec_` secret: strict base64 of 24 to 64 bytes, padded or not. */
export function secretKey(secret: string): Buffer | undefined {
  if (!secret.startsWith(PREFIX)) return undefined;
  const text = secret.slice(PREFIX.length);
  const key = Buffer.from(text, "base64");
  // Node's decoder skips what it cannot read, so only a round trip shows that it read everything.
  const padded = key.toString("base64");
  const isStrict = text === padded || text === padded.replace(/=+$/, "");
  return isStrict && key.length >= 24 && key.length <= 64 ? key : undefined;
}

/**
 * A Standard Webhooks signature, by a secret that `secretKey` accepted. The standardwebhooks package hashes in
 * JavaScript, which took an eighth of the sender's time. It verifies these in the demo and in the tests.
 */
export function sign(secret: string, id: string, timestamp: string, body: string): string {
  const key = Buffer.from(secret.slice(PREFIX.length), "base64");
  return `v1,${createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64")}`;
}
