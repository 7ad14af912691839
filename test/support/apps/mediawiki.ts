import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { tempFolder } from "../folder.ts";
import { freePort, hasPhpExtension, skipWithout } from "../programs.ts";
import { serveApp } from "./app-process.ts";

const MEDIAWIKI = "/usr/share/mediawiki";

export const withoutMediaWiki = skipWithout({
  mediawiki: existsSync(MEDIAWIKI),
  "php-sqlite3": hasPhpExtension("pdo_sqlite"),
  "php-pgsql": hasPhpExtension("pgsql"),
  "php-mysql": hasPhpExtension("mysqli"),
});

// Only members read, and only writers edit. The board alone sees its namespace, and hides revisions.
// Nothing is mailed or fetched.
const SETTINGS = `
  $wgEnableEmail = $wgPingback = $wgUseInstantCommons = false;
  $wgJobRunRate = 0;
  $wgRateLimits = [];
  $wgPasswordDefault = 'B';
  $wgCacheDirectory = __DIR__ . '/cache';
  $wgSessionCacheType = CACHE_DB;
  $wgMainCacheType = CACHE_NONE;
  $wgGroupPermissions['*']['read'] = $wgGroupPermissions['*']['edit'] = $wgGroupPermissions['user']['edit'] = false;
  $wgGroupPermissions['writer']['edit'] = $wgGroupPermissions['board']['edit'] = true;
  foreach (['minutes', 'deleterevision', 'deletedtext', 'deletedhistory'] as $right)
    $wgGroupPermissions['board'][$right] = $wgGrantPermissions['basic'][$right] = true;
  $wgExtraNamespaces[3000] = 'Board';
  $wgHooks['getUserPermissionsErrors'][] = function ($title, $user, $action, &$result) {
    if ($title->getNamespace() !== 3000 || $user->isAllowed('minutes')) return true;
    $result = 'badaccess-group0';
    return false;
  };`;

/** Debian's MediaWiki as a private wiki. `groups` is name → group, and each person gets a bot password. */
export async function startMediaWiki(t, db, groups: Record<string, string | null>) {
  const folder = tempFolder();
  const host = `127.0.0.1:${await freePort()}`;
  const url = `http://${host}`;
  const settings = join(folder, "LocalSettings.php");
  const options = { cwd: folder, env: { PATH: process.env.PATH, MW_CONFIG_FILE: settings } };
  const secret = () => randomBytes(16).toString("hex");
  const maintain = (script: string, args: string[]) =>
    promisify(execFile)("php", [`${MEDIAWIKI}/maintenance/${script}.php`, ...args], options);

  const { type } = db.address;
  const server = type !== "sqlite" && new URL(db.ownerAddress.url);
  const where = {
    confpath: folder,
    dbtype: type,
    ...(server
      ? { dbname: server.pathname.slice(1), dbuser: server.username, dbpass: "" }
      : { dbname: "wiki", dbpath: folder }),
    ...(type === "mysql" && { dbserver: server.host, dbprefix: "mw_" }),
    ...(type === "postgres" && { dbserver: server.hostname, dbport: server.port }),
    server: url,
    scriptpath: "",
    pass: secret(),
    skins: "Vector",
  };
  await maintain("install", [
    ...Object.entries(where).map(([key, value]) => `--${key}=${value}`),
    "Wiki",
    "Founder",
  ]);
  appendFileSync(settings, SETTINGS);

  const tokens: Record<string, string> = {};
  for (const [name, group] of Object.entries(groups)) {
    const password = secret();
    await maintain("createAndPromote", [...(group ? [`--custom-groups=${group}`] : []), name, secret()]);
    await maintain("createBotPassword", [
      "--appid=agent",
      "--grants=basic,editpage,createeditmovepage",
      name,
      password,
    ]);
    tokens[name] = `${name}@agent:${password}`;
  }
  const php = ["-q", "-d", "opcache.enable_cli=1", "-S", host, "-t", MEDIAWIKI];
  await serveApp(t, `${url}/api.php?format=json&action=query`, "php", php, options);

  const cookies = new Map<string, Map<string, string>>();
  /** The API's answer to a person, who is signed in again whenever the wiki has forgotten them. */
  async function request(name, fields) {
    const jar = cookies.get(name) ?? new Map();
    cookies.set(name, jar);
    async function send(form) {
      const response = await fetch(`${url}/api.php`, {
        method: "POST",
        headers: { cookie: Array.from(jar, (pair) => pair.join("=")).join("; ") },
        body: new URLSearchParams({ format: "json", formatversion: 2, action: "query", ...form }),
      });
      for (const cookie of response.headers.getSetCookie()) jar.set(...cookie.split(/[=;]/, 2));
      return response.json();
    }
    const answer = await send(fields);
    if (answer.error?.code !== "readapidenied") return answer;
    const [lgname, lgpassword] = tokens[name].split(":");
    const lgtoken = (await send({ meta: "tokens", type: "login" })).query.tokens.logintoken;
    await send({ action: "login", lgname, lgpassword, lgtoken });
    return send(fields);
  }

  /** A write that must succeed. */
  async function act(name, action, fields) {
    const token = (await request(name, { meta: "tokens|siteinfo" })).query.tokens.csrftoken;
    const answer = await request(name, { action, ...fields, token });
    assert.ok(answer[action], JSON.stringify(answer));
    return answer[action];
  }

  return {
    url,
    tokens,
    address: server ? db.address : { type, path: join(folder, "wiki.sqlite") },
    /** Where the sessions are, on SQLite. */
    cache: join(folder, "wikicache.sqlite"),
    request,
    act,
    /** Returns the new revision's id. */
    edit: async (name, title, text) => (await act(name, "edit", { title, text })).newrevid,
  };
}
