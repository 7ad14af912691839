const LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"];

/** Schemes that are not one app's own: the browser runs or reads them, or they carry the code off this device. */
const SHARED_SCHEMES =
  /^(javascript|vbscript|data|blob|file|filesystem|about|view-source|wss?|s?ftps?|smb|mailto|sms|tel|intent):|http|^(web\+|chrome|googlechrome|microsoft-edge|firefox|opera|brave)/;

export function isLoopback({ hostname }: URL): boolean {
  return LOOPBACK_HOSTS.includes(hostname);
}

export function isWeb({ protocol }: URL): boolean {
  return protocol === "https:" || protocol === "http:";
}

/** Whether the browser hands the code to a program on the person's device, and not to a site. */
export function staysOnDevice(url: URL): boolean {
  return !isWeb(url) || isLoopback(url);
}

/** HTTPS, a loopback port or an app's own scheme (RFC 8252, section 7). PKCE guards the last two. */
export function isSafeRedirect(uri: string): boolean {
  if (!URL.canParse(uri) || uri.includes("#")) return false;
  const url = new URL(uri);
  if (isWeb(url)) return url.protocol === "https:" || isLoopback(url);
  return !SHARED_SCHEMES.test(url.protocol) && uri.slice(url.protocol.length).startsWith("/");
}

/** The part of a redirect URI that a person can judge: a site's host, or an app's scheme with its host. */
export function destinationOf(url: URL): string {
  return isWeb(url) ? url.host : `${url.protocol}//${url.host}`;
}
