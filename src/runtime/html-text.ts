/** The text that an app has stored HTML-escaped. It uses nothing from outside, since a worker is given its source. */
export function unescapeHtml<Value>(html: Value): Value | string {
  if (typeof html !== "string") return html;
  const named: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0" };
  return html.replace(/&(amp|lt|gt|quot|apos|nbsp|#\d{1,6}|#x[\da-fA-F]{1,5});/g, (_, name: string) =>
    name[0] === "#" ? String.fromCodePoint(Number(`0${name.slice(1)}`)) : (named[name] as string),
  );
}
