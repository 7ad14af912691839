// How a person is named to a server of the app's: by placeholders in its headers, and in the steps of its login.
import type { Row } from "../contract.ts";
import { mapValues, textsIn } from "../walk.ts";
import type { ApiConfig } from "./config.ts";
import type { Login } from "./contract.ts";
import { fillHeaders, placeholdersOf, stepsOf } from "./template.ts";

/** `{user}` and `{password}` are the two parts of a token that is `user:password`. */
export const TOKEN_PLACEHOLDERS = ["token", "user", "password"];
const BASIC = /^Basic \{token\}$/i;

type Server = Pick<ApiConfig, "headers" | "login">;

/** What a server needs to know of a person: their linked token, only their id, or nothing. */
export function needsOf(server: Server): "token" | "subject" | "nothing" {
  const names = credentialsUsedBy(server);
  if (names.some((name) => TOKEN_PLACEHOLDERS.includes(name))) return "token";
  return names.includes("subject") ? "subject" : "nothing";
}

/** Whether a token is `user:password`. */
export function takesUser(server: Server): boolean {
  const headers = [server, ...Object.values(server.login ?? {})].flatMap((one) => textsIn(one.headers));
  return (
    headers.some((value) => BASIC.test(value)) ||
    credentialsUsedBy(server).some((name) => name === "user" || name === "password")
  );
}

/** The placeholders that a login fills. */
export function credentialsOf({ subject, token, session }: Login): Row {
  const [, user, password] = /^([^:]*):(.*)$/s.exec(token ?? "") ?? [];
  return { subject, token, user, password, ...session?.values };
}

/** A server's headers, filled in for one person. */
export function headersFor({ headers }: Server, login: Login): Record<string, string> {
  return fillHeaders(withBasic(headers, login), credentialsOf(login));
}

/** Headers in which "Basic {token}" has become what HTTP Basic sends. */
export function withBasic(headers: Record<string, string>, { token }: Login): Record<string, string> {
  const basic = `Basic ${Buffer.from(token ?? "").toString("base64")}`;
  return mapValues(headers, (value) => (BASIC.test(value) ? basic : value));
}

function credentialsUsedBy({ headers, login = {} }: Server): string[] {
  const steps = Object.values(login).flatMap((step) => [step, ...Object.values(stepsOf(step))]);
  return [{ headers }, ...steps].flatMap(placeholdersOf);
}
