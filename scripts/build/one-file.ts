import { createHash } from "node:crypto";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { gzipSync } from "node:zlib";
import Database from "better-sqlite3";
import { build, type Plugin } from "esbuild";
import { bundleWorker } from "../../src/source/sql/sqlite/worker-script.ts";
import { embedPresets, embedWorker, FOR_NODE } from "./common.ts";
import { licencesOf } from "./licences.ts";

export const ONE_FILE = "dist/wakeline.cjs";

const builtFor = `${process.platform}-${process.arch}`;
const nodeMajor = process.versions.node.split(".")[0];

// Old syntax, so that the check runs wherever the rest of the file can be parsed.
const PLATFORM_CHECK = `if (process.platform + "-" + process.arch !== "${builtFor}" || process.versions.modules !== "${process.versions.modules}") {
  console.error("This wakeline.cjs was built for Node ${nodeMajor} on ${builtFor}, but this is Node " + process.versions.node +
    " on " + process.platform + "-" + process.arch + ". Run it with Node ${nodeMajor} on ${builtFor}, or build it here with: npm ci");
  process.exit(1);
}`;

// In a single executable, Node's own require() loads only built-in modules, and the addon is a file.
const FULL_REQUIRE = 'require = require("node:module").createRequire(__filename);';

const embedAddon: Plugin = {
  name: "embed-addon",
  setup(bundle) {
    bundle.onResolve({ filter: /\/addon\.ts$/ }, () => ({ path: resolve("src/store/addon-embedded.ts") }));
  },
};

/** The whole program in one file, with SQLite's native addon inside, and the licences of what it holds. */
export async function buildOneFile(): Promise<void> {
  const addon = readFileSync(installedAddon());
  const { outputFiles, metafile } = await build({
    ...FOR_NODE,
    entryPoints: ["src/cli/main.ts"],
    format: "cjs",
    mainFields: ["module", "main"],
    minify: true,
    // oidc-provider finds its models by class name. Without this, revocation silently does nothing.
    keepNames: true,
    banner: { js: `${PLATFORM_CHECK}\n${FULL_REQUIRE}` },
    define: {
      EMBEDDED_ADDON: JSON.stringify(gzipSync(addon).toString("base64")),
      EMBEDDED_ADDON_HASH: JSON.stringify(createHash("sha256").update(addon).digest("hex").slice(0, 16)),
    },
    plugins: [embedAddon, embedPresets(), embedWorker(await bundleWorker([]), "process.execPath")],
    metafile: true,
    write: false,
  });

  // Written aside and then renamed, so that nobody ever runs half a file.
  const draft = `${ONE_FILE}.${process.pid}`;
  writeFileSync(draft, toAscii(outputFiles.map(({ text }) => text).join("")), { mode: 0o755 });
  renameSync(draft, ONE_FILE);
  writeFileSync("dist/THIRD_PARTY_LICENSES.txt", licencesOf(Object.keys(metafile.inputs)));
}

// Where the addon is depends on the version and on whether it was compiled here, so let the driver find it.
function installedAddon(): string {
  new Database(":memory:").close();
  return Object.keys(createRequire(import.meta.url).cache).find((path) =>
    /better-sqlite3.*\.node$/.test(path),
  ) as string;
}

// V8 keeps the source in memory, at two bytes a character if a single one needs that. esbuild leaves a few.
function toAscii(code: string): string {
  return code.replace(
    /[\u0080-\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
