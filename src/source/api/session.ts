import { randomToken } from "../../runtime/tokens.ts";

/** What `api.login` left: cookies, and the values that its steps picked. It lives in memory only. */
export type Session = Awaited<ReturnType<typeof newSession>>;

export async function newSession() {
  // Loaded late, since most apps need no cookies and its list of public suffixes is large.
  const { CookieJar } = await import("tough-cookie");
  const jar = new CookieJar();
  const id = randomToken();
  return {
    values: {} as Record<string, unknown>,
    cookieHeader: (url: string): string => jar.getCookieStringSync(url),
    keepCookies(url: string, headers: Headers): void {
      for (const cookie of headers.getSetCookie()) jar.setCookieSync(cookie, url, { ignoreError: true });
    },
    /** Name → value. */
    cookies: (): Record<string, string> =>
      Object.fromEntries(jar.serializeSync()?.cookies.map(({ key, value = "" }) => [key, value]) ?? []),
    /** As JSON a session is only an id, so two logins are equal just when they share one. */
    toJSON: (): string => id,
  };
}
