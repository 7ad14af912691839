import { SECOND } from "./clock.ts";

/**
 * How long a `Retry-After` header asks to wait, or undefined if it cannot be read. It is a number of seconds or an
 * HTTP date, which is in GMT also in the one form that does not say so. Some apps write an ISO time instead.
 */
export function retryAfterMs(header: string | null | undefined, now: number): number | undefined {
  const text = header?.trim() ?? "";
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * SECOND;
  const isHttpDate = /^[A-Z][a-z]+,? .* \d\d:\d\d:\d\d /.test(text);
  if (!isHttpDate && !/^\d{4}-\d\d-\d\d[T ]/.test(text)) return undefined;
  const at = Date.parse(/ \d{4}$/.test(text) ? `${text} GMT` : text);
  return Number.isNaN(at) ? undefined : Math.max(0, at - now);
}
