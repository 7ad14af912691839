import { randomToken } from "../../runtime/tokens.ts";
import type { Session } from "./contract.ts";

/** An empty session. It lives in memory only. */
export async function newSession(): Promise<Session> {
  // Loaded late, since most apps need no cookies and its list of public suffixes is large.
  const { CookieJar } = await import("tough-cookie");
  const jar = new CookieJar();
  const id = randomToken();
  const session: Session & { toJSON(): string } = {
    values: {},
    cookieHeader: (url) => jar.getCookieStringSync(url),
    keepCookies(url, headers) {
      for (const cookie of headers.getSetCookie()) jar.setCookieSync(cookie, url, { ignoreError: true });
    },
    cookies: () =>
      Object.fromEntries(jar.serializeSync()?.cookies.map(({ key, value = "" }) => [key, value]) ?? []),
    toJSON: () => id,
  };
  return session;
}
