// Makes a config fit to show. It is taken as written, so a secret that comes from the environment is only a name,
// as in "${DATABASE_URL}". A secret that is written out is hidden, judged by where it stands and not by how it looks.
import type { KeyPath } from "../runtime/outline.ts";
import { mapTexts } from "../source/walk.ts";

const HIDDEN = "[hidden]";

/** The keys that hold a secret, and those whose content is unknown, as a module's `options` are. */
const SECRET_PLACE =
  /^(auth\.openid\.clientSecret|webhooks\.proxy|source\.(url|api\.readerToken|hooks\.[^.]+\.secret|options(\..+)?|parameters\.[^.]+\.value))$/s;
const SECRET_NAME = /auth(?!or\b|or[^i])|key|token|secret|passw|signature/i;
const QUERY_PARAMETER = /([?&])([\w.-]+)=([^&#\s]*)/g;
const ADDRESS = /^(\/|https?:|\$\{)/;
const USER_INFO = /^(https?:\/\/)[^/]*@/;

/** A value that holds only placeholders and variables without defaults, perhaps after a word such as Bearer. */
const ONLY_NAMES = /^((Bearer|Basic|token) )?((\$\{\w+(:-|%\/)?\}|\{\w+\})[:/ ]?)*$/i;

export function redact(config: unknown): unknown {
  return mapTexts(config, redactText);
}

function redactText(value: string, path: KeyPath): string {
  const [part, ...keys] = inRequest(path);
  const isHeader = part === "headers" && !/^(accept|user-agent)$/i.test(String(keys));
  if (SECRET_PLACE.test(path.join(".")) || isHeader || keys.some((key) => SECRET_NAME.test(key)))
    return hide(value);
  if (!ADDRESS.test(value)) return value;
  return value
    .replace(USER_INFO, `$1${HIDDEN}@`)
    .replace(QUERY_PARAMETER, (parameter, mark: string, name: string, text: string) =>
      SECRET_NAME.test(name) ? `${mark}${name}=${hide(text)}` : parameter,
    );
}

/** The end of a path from the `headers`, `body` or `form` of a request on, if it leads through one. */
function inRequest([top, list, ...rest]: KeyPath): string[] {
  const keys = rest.slice(list === "tools" ? 1 : 0).map(String);
  const start = keys.findIndex((key) => key === "headers" || key === "body" || key === "form");
  const isRequest =
    top === "source" && ["api", "upstream", "tools"].includes(String(list)) && keys[0] !== "input";
  return isRequest && start >= 0 ? keys.slice(start) : [];
}

function hide(text: string): string {
  return ONLY_NAMES.test(text) ? text : HIDDEN;
}
