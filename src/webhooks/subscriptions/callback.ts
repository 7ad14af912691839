import { invalidParams } from "../../feed/refusal.ts";
import { destinationProblem } from "../http/address-guard.ts";
import { secretKey } from "../http/signature.ts";

const MAX_URL_LENGTH = 2048;

/** Refuses a `delivery` that can be seen to be wrong without connecting to it. */
export function checkCallback(
  { url, secret }: { url: string; secret: string },
  trustedOrigins: string[],
): void {
  const problem = urlProblem(url, trustedOrigins);
  if (problem) throw invalidParams("delivery.url", problem);
  if (!secretKey(secret))
    throw invalidParams("delivery.secret", 'must be "whsec_" and the base64 of 24 to 64 bytes');
}

function urlProblem(text: string, trustedOrigins: string[]): string | undefined {
  if (text.length > MAX_URL_LENGTH) return `must be at most ${MAX_URL_LENGTH} characters`;
  if (!URL.canParse(text)) return "must be an absolute https URL";
  const url = new URL(text);
  if (url.username || url.password) return "must not hold a user name or password";
  return destinationProblem(url, trustedOrigins);
}
