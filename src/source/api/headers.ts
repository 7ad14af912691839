import type { AppServer, Login } from "./contract.ts";
import { fillText, placeholdersIn } from "./template.ts";

const BASIC = /^Basic \{token\}$/i;
const SECRET_HEADER = /auth|key|token|secret/i;
/** A shorter text is no secret, and blanking it would damage ordinary answers. */
const MIN_SECRET_LENGTH = 8;

/** What a server needs to know of a person: their linked token, only their id, or nothing. */
export function needsOf({ headers }: AppServer): "token" | "subject" | "nothing" {
  const names = placeholdersIn(headers);
  return names.includes("token") ? "token" : names.includes("subject") ? "subject" : "nothing";
}

/** Whether a token is `user:password`, which is sent as HTTP Basic. */
export function takesBasic({ headers }: AppServer): boolean {
  return Object.values(headers).some((value) => BASIC.test(value));
}

/** Throws for a value that no header can carry, in words that do not quote it as fetch's would. */
export function headersFor({ headers }: AppServer, { subject, token = "" }: Login): Record<string, string> {
  const filled = Object.entries(headers).map(([name, template]) => {
    const value = BASIC.test(template)
      ? `Basic ${base64(token)}`
      : fillText(template, (placeholder) => (placeholder === "token" ? token : subject));
    if (/[^ -~]/.test(value))
      throw new Error(`the ${name} header would hold a character that is not plain ASCII`);
    return [name, value];
  });
  return Object.fromEntries(filled);
}

/** An answer without the person's token or the operator's secret, which an app may well echo. */
export function withoutSecrets(text: string, { headers }: AppServer, { token = "" }: Login): string {
  const operators = Object.entries(headers)
    .filter(([name, value]) => SECRET_HEADER.test(name) && placeholdersIn(value).length === 0)
    .map(([, value]) => value.replace(/^\w+ /, ""));
  return [base64(token), token, token.slice(token.indexOf(":") + 1), ...operators]
    .filter((secret) => secret.length >= MIN_SECRET_LENGTH)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1).replaceAll("/", "\\/")])
    .reduce((rest, secret) => rest.replaceAll(secret, "[hidden]"), text);
}

function base64(text: string): string {
  return Buffer.from(text).toString("base64");
}
