// How a person is named to a server of the app's: by placeholders in its headers, and in the steps of its login.
import type { Row } from "../contract.ts";
import type { AppServer, Login } from "./contract.ts";
import { placeholdersIn } from "./template.ts";

/** `{user}` and `{password}` are the two parts of a token that is `user:password`. */
export const TOKEN_PLACEHOLDERS = ["token", "user", "password"];
const BASIC = /^Basic \{token\}$/i;

/** A server as it is written in a config, or once it is checked. */
type Server = Pick<AppServer, "headers"> & { login?: Record<string, { headers?: Record<string, string> }> };

/** What a server needs to know of a person: their linked token, only their id, or nothing. */
export function needsOf(server: Server): "token" | "subject" | "nothing" {
  const names = placeholdersOf(server);
  if (names.some((name) => TOKEN_PLACEHOLDERS.includes(name))) return "token";
  return names.includes("subject") ? "subject" : "nothing";
}

/** Whether a token is `user:password`. */
export function takesUser(server: Server): boolean {
  const headers = [server, ...Object.values(server.login ?? {})].flatMap((one) =>
    Object.values(one.headers ?? {}),
  );
  return (
    headers.some((value) => BASIC.test(value)) ||
    placeholdersOf(server).some((name) => name === "user" || name === "password")
  );
}

/** The placeholders that a login fills. */
export function credentialsOf({ subject, token, session }: Login): Row {
  const [, user, password] = /^([^:]*):(.*)$/s.exec(token ?? "") ?? [];
  return { subject, token, user, password, ...session?.values };
}

/** Headers in which "Basic {token}" has become what HTTP Basic sends. */
export function withBasic(headers: Record<string, string>, { token }: Login): Record<string, string> {
  const basic = `Basic ${Buffer.from(token ?? "").toString("base64")}`;
  return Object.fromEntries(
    Object.entries(headers).map(([name, value]) => [name, BASIC.test(value) ? basic : value]),
  );
}

function placeholdersOf({ headers, login = {} }: Server): string[] {
  return placeholdersIn([headers, Object.values(login).map((step) => ({ ...step, pick: undefined }))]);
}
