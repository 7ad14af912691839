// Builds dist/wakeline.cjs, the whole program in one file with SQLite's native addon inside, and dist/index.js,
// the library, which uses the installed packages.
import { createHash } from "node:crypto";
import { chmodSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { build, type Plugin } from "esbuild";
import { bundleWorker } from "../src/source/sql/sqlite/worker-script.ts";

const OUTPUT = "dist/wakeline.cjs";

const driverFolder = dirname(createRequire(import.meta.url).resolve("better-sqlite3/package.json"));
const addon = readFileSync(join(driverFolder, "build/Release/better_sqlite3.node"));

const embedAddon: Plugin = {
  name: "embed-addon",
  setup(bundle) {
    bundle.onResolve({ filter: /\/addon\.ts$/ }, () => ({ path: resolve("src/store/addon-embedded.ts") }));
  },
};

/** Puts the finished worker in place of the module that bundles it. `requireFrom` is an expression. */
function embedWorker(code: string, requireFrom: string): Plugin {
  const contents = `export const workerScript = async () => ({ code: ${JSON.stringify(code)}, requireFrom: ${requireFrom} });`;
  return {
    name: "embed-worker",
    setup: (bundle) => bundle.onLoad({ filter: /[\\/]worker-script\.ts$/ }, () => ({ contents })),
  };
}

const builtFor = `${process.platform}-${process.arch}`;
const nodeMajor = process.versions.node.split(".")[0];

// Old syntax, so that the check runs wherever the rest of the file can be parsed.
const platformCheck = `#!/usr/bin/env node
if (process.platform + "-" + process.arch !== "${builtFor}" || process.versions.modules !== "${process.versions.modules}") {
  console.error("This wakeline.cjs was built for Node ${nodeMajor} on ${builtFor}, but this is Node " + process.versions.node +
    " on " + process.platform + "-" + process.arch + ". Run it with Node ${nodeMajor} on ${builtFor}, or build it here with: npm ci");
  process.exit(1);
}`;

// In a single executable, Node's own require() loads only built-in modules, and the addon is a file.
const fullRequire = 'require = require("node:module").createRequire(__filename);';

// Written aside and then renamed, so that nobody ever runs half a file.
const draft = `${OUTPUT}.${process.pid}`;
await build({
  entryPoints: ["src/cli/main.ts"],
  outfile: draft,
  bundle: true,
  platform: "node",
  target: "node20.19",
  format: "cjs",
  mainFields: ["module", "main"],
  minify: true,
  // oidc-provider finds its models by class name. Without this, revocation silently does nothing.
  keepNames: true,
  banner: { js: `${platformCheck}\n${fullRequire}` },
  define: {
    EMBEDDED_ADDON: JSON.stringify(gzipSync(addon).toString("base64")),
    EMBEDDED_ADDON_HASH: JSON.stringify(createHash("sha256").update(addon).digest("hex").slice(0, 16)),
  },
  plugins: [embedAddon, embedWorker(await bundleWorker([]), "process.execPath")],
  logLevel: "warning",
});
// V8 keeps the source in memory, at two bytes a character if a single one needs that. esbuild leaves a few.
const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
writeFileSync(draft, readFileSync(draft, "utf8").replace(/[\u0080-\uffff]/g, escaped));
chmodSync(draft, 0o755);
renameSync(draft, OUTPUT);

await build({
  entryPoints: ["src/index.ts"],
  outfile: draft,
  bundle: true,
  packages: "external",
  platform: "node",
  target: "node20.19",
  format: "esm",
  plugins: [embedWorker(await bundleWorker(["better-sqlite3"]), "import.meta.url")],
  logLevel: "warning",
});
renameSync(draft, "dist/index.js");
