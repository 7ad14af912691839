import { hash, randomBytes } from "node:crypto";

/** Unguessable text in `A-Za-z0-9_-`. */
export function randomToken(bytes = 16): string {
  return randomBytes(bytes).toString("base64url");
}

/** SHA-256 in `A-Za-z0-9_-`. Our secrets are long and random, so they need no slow hash. */
export function digest(text: string): string {
  return hash("sha256", text, "base64url");
}
