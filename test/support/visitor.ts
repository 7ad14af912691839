import assert from "node:assert/strict";

export const decode = (text) => text.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));

/** A browser without the browser: it keeps cookies, follows redirects within `home` and submits our forms. */
export function createVisitor(send, home) {
  const cookies = new Map();

  async function open(url, init = {}) {
    const cookie = Array.from(cookies, (pair) => pair.join("=")).join("; ");
    const response = await send(url, { ...init, redirect: "manual", headers: { cookie, ...init.headers } });
    for (const line of response.headers.getSetCookie()) {
      const [name, value] = line.split(/[=;]/, 2);
      if (value === "") cookies.delete(name);
      else cookies.set(name, value);
    }
    const location = response.headers.get("location");
    const source = await response.text();
    if (location?.startsWith(`${home}/`)) return open(location);
    return {
      status: response.status,
      headers: response.headers,
      /** Where it was sent, if that is away from `home`. */
      leftFor: location ? new URL(location, url) : undefined,
      source,
      text: decode(source.replace(/<style>.*<\/style>|<[^>]*>/gs, "").replace(/\s+/g, " ")),
      /** Follows the first link with this text. */
      follow(words) {
        const link = [...source.matchAll(/<a [^>]*href="([^"]*)"[^>]*>([^<]*)/g)].find(
          (match) => match[2] === words,
        );
        assert.ok(link, `no link "${words}"`);
        return open(new URL(decode(link[1]), url).href);
      },
      submit: (path, fields = {}, headers = {}) => submit(source, path, fields, headers),
    };
  }

  /** Posts the first form for `path` as it stands, but for `fields`. */
  function submit(source, path, fields, headers) {
    const form = source.match(/<form.*?<\/form>/gs)?.find((part) => part.includes(`action="${home}${path}"`));
    assert.ok(form, `no form for ${path} in: ${source.split("</style>").at(-1)}`);
    const body = new URLSearchParams();
    const inputs = /<input type="(hidden|checkbox|radio)" name="(\w+)" value="([^"]*)"( checked)?/g;
    for (const [, type, name, value, checked] of form.matchAll(inputs)) {
      if (!(name in fields) && (type === "hidden" || checked)) body.append(name, decode(value));
    }
    for (const [select, name] of form.matchAll(/<select name="(\w+)".*?<\/select>/gs)) {
      const [, value] =
        /<option value="([^"]*)" selected/.exec(select) ?? /<option value="([^"]*)"/.exec(select);
      if (!(name in fields)) body.append(name, decode(value));
    }
    for (const [name, values] of Object.entries(fields))
      for (const value of [values].flat()) body.append(name, value);
    return open(home + path, { method: "POST", body, headers: { origin: new URL(home).origin, ...headers } });
  }

  return { open, cookies };
}
