import { OAUTH_PATHS } from "../../auth/oauth/metadata.ts";

export const CONNECTIONS_PATH = "/connections";

/** A person's pages, and where their forms post to. */
export const PATHS = {
  connections: CONNECTIONS_PATH,
  end: "/connections/end",
  change: "/connections/change",
  stop: "/connections/stop",
  allow: "/connections/allow",
  decide: "/connections/decide",
  signIn: "/sign-in",
  token: "/sign-in/token",
  openId: "/sign-in/openid",
  signOut: "/sign-out",
  link: "/account/link",
  unlink: "/account/unlink",
  consent: "/oauth/consent",
};

const AUTHORIZE = `${OAUTH_PATHS.authorization}?`;

export function withQuery(path: string, fields: Record<string, string>): string {
  return `${path}?${new URLSearchParams(fields)}`;
}

/** The consent page for an authorization request. */
export function consentPage(query: string): string {
  return AUTHORIZE + new URLSearchParams(query);
}

/** The authorization request in the path of a consent page. */
export function requestIn(path: string): string | undefined {
  return path.startsWith(AUTHORIZE) ? path.slice(AUTHORIZE.length) : undefined;
}

/** Where a form's `next` leads: to the consent page if it names that, and otherwise to /connections. */
export function ownPage(path: string | null | undefined): string {
  const query = requestIn(path ?? "");
  return query === undefined ? CONNECTIONS_PATH : consentPage(query);
}
