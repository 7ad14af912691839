import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { tempFolder } from "../folder.ts";
import { freePort } from "../programs.ts";
import { serveApp, skipUnless } from "./app-process.ts";

const MEDIAWIKI = "/usr/share/mediawiki";

export const withoutMediaWiki = skipUnless(existsSync(MEDIAWIKI), "Debian's mediawiki is not installed");

// Only members read, only writers edit, and only the board sees its namespace. Nothing is mailed or fetched.
const SETTINGS = `
  $wgEnableEmail = $wgPingback = $wgUseInstantCommons = false;
  $wgJobRunRate = 0;
  $wgCacheDirectory = __DIR__ . '/cache';
  $wgSessionCacheType = CACHE_DB;
  $wgMainCacheType = CACHE_NONE;
  $wgGroupPermissions['*']['read'] = $wgGroupPermissions['*']['edit'] = $wgGroupPermissions['user']['edit'] = false;
  $wgGroupPermissions['writer']['edit'] = $wgGroupPermissions['board']['edit'] = $wgGroupPermissions['board']['minutes'] = true;
  $wgGrantPermissions['basic']['minutes'] = true;
  $wgExtraNamespaces[3000] = 'Board';
  $wgHooks['getUserPermissionsErrors'][] = function ($title, $user, $action, &$result) {
    if ($title->getNamespace() !== 3000 || $user->isAllowed('minutes')) return true;
    $result = 'badaccess-group0';
    return false;
  };`;

/** Debian's MediaWiki as a private wiki on SQLite. `groups` is name → group, and each person gets a bot password. */
export async function startMediaWiki(t, groups: Record<string, string | null>) {
  const folder = tempFolder();
  const host = `127.0.0.1:${await freePort()}`;
  const url = `http://${host}`;
  const settings = join(folder, "LocalSettings.php");
  const options = { cwd: folder, env: { PATH: process.env.PATH, MW_CONFIG_FILE: settings } };
  const secret = () => randomBytes(16).toString("hex");

  function maintain(script: string, args: string[], input = "") {
    const running = promisify(execFile)("php", [`${MEDIAWIKI}/maintenance/${script}.php`, ...args], options);
    running.child.stdin.end(input);
    return running;
  }

  const where = {
    confpath: folder,
    dbtype: "sqlite",
    dbpath: folder,
    dbname: "wiki",
    server: url,
    scriptpath: "",
    pass: secret(),
  };
  await maintain("install", [
    ...Object.entries(where).map(([key, value]) => `--${key}=${value}`),
    "--skins=Vector",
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
  await serveApp(
    t,
    `${url}/api.php?format=json&action=query`,
    "php",
    ["-q", "-S", host, "-t", MEDIAWIKI],
    options,
  );

  return {
    url,
    tokens,
    database: join(folder, "wiki.sqlite"),
    /** Where the sessions are. */
    cache: join(folder, "wikicache.sqlite"),
    edit: (name: string, title: string, text: string) => maintain("edit", [`--user=${name}`, title], text),
    textOf: async (title: string) => (await maintain("getText", [title])).stdout,
  };
}
