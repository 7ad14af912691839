// Which SQLite the one file carries. better-sqlite3 13 ships Node-API addons, which fit every Node from 22.14 on, so a
// build there runs anywhere. Node 20 cannot load them, so a build there carries the installed addon, which fits only itself.
import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";

const PORTABLE = "better-sqlite3-portable";
const NODE_API = 10;

const require = createRequire(import.meta.url);

interface Sqlite {
  /** By the name of its file once it is unpacked, which begins with its platform. */
  addons: Map<string, Buffer>;
  alias: Record<string, string>;
  /** Code that refuses a Node on which the addons would not load. It is in old syntax, so that it runs there. */
  nodeCheck: string;
}

export function chooseSqlite(): Sqlite {
  return (Number(process.versions.napi) >= NODE_API && prebuilt()) || installed();
}

function prebuilt(): Sqlite | undefined {
  const folder = join(dirname(require.resolve(`${PORTABLE}/package.json`)), "prebuilds");
  const files = readdirSync(folder);
  if (!files.includes(`${process.platform}-${process.arch}.node`)) return undefined;
  return {
    addons: new Map(files.map((file) => named(basename(file, ".node"), join(folder, file)))),
    alias: { "better-sqlite3": PORTABLE },
    nodeCheck: refuseIf(`process.versions.napi < ${NODE_API}`, "Node 22.14 or later"),
  };
}

function installed(): Sqlite {
  // Where the addon is depends on the version and on whether it was compiled here, so let the driver find it.
  new (require("better-sqlite3"))(":memory:").close();
  const path = Object.keys(require.cache).find((loaded) => /better-sqlite3.*\.node$/.test(loaded)) as string;
  const { platform, arch, versions } = process;
  const differs = `[process.platform, process.arch, process.versions.modules].join() !== "${[platform, arch, versions.modules]}"`;
  return {
    addons: new Map([named(`${platform}-${arch}`, path)]),
    alias: {},
    nodeCheck: refuseIf(differs, `Node ${versions.node.split(".")[0]} on ${platform}-${arch}`),
  };
}

function named(platform: string, path: string): [string, Buffer] {
  const bytes = readFileSync(path);
  return [`sqlite-${platform}-${hash("sha256", bytes).slice(0, 16)}.node`, bytes];
}

function refuseIf(condition: string, builtFor: string): string {
  return `if (${condition}) {
  console.error("This wakeline.cjs was built for ${builtFor}, but this is Node " + process.versions.node +
    " on " + process.platform + "-" + process.arch + ". Run it with ${builtFor}, or build it here with: npm ci");
  process.exit(1);
}`;
}
