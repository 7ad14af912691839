import { execSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { build, type Plugin } from "esbuild";
import { bundleWorker } from "../../src/source/sql/sqlite/worker-script.ts";
import { FOR_NODE, sourcePlugins, WITH_PACKAGES } from "./common.ts";
import { licencesOf } from "./licences.ts";

const FOLDER = "dist/lib";
/** In an app that is bundled as CommonJS, `import.meta` is empty. */
const OWN_PATH = "import.meta.url ?? __filename";

/** What npm installs: the library, its types and the command. They use the installed packages, on any platform. */
export async function buildPackage(): Promise<void> {
  rmSync(FOLDER, { recursive: true, force: true });
  const plugins = sourcePlugins(await bundleWorker(["better-sqlite3"]), OWN_PATH);
  await build({
    ...FOR_NODE,
    entryPoints: { index: "src/index.ts", cli: "src/cli/main.ts" },
    outdir: FOLDER,
    format: "esm",
    packages: "external",
    // Without chunks, the packages behind a lazy import would all be loaded at start.
    splitting: true,
    plugins,
  });
  await buildForBundlers(plugins);
  writeTypes();
}

/**
 * The library for those who bundle their app, which the "module" condition of package.json hands to them. The packages
 * that call require() are inside it, with a require of their own, which an ESM bundle would lack.
 */
async function buildForBundlers(plugins: Plugin[]): Promise<void> {
  const { metafile } = await build({
    ...FOR_NODE,
    ...WITH_PACKAGES,
    entryPoints: ["src/index.ts"],
    outfile: `${FOLDER}/for-bundlers.js`,
    format: "esm",
    // The app and Wakeline hand each other these packages' objects.
    external: ["zod", "@modelcontextprotocol/*"],
    banner: {
      js: `import { createRequire } from "node:module"; const require = createRequire(${OWN_PATH});`,
    },
    plugins: [...plugins, requireSqlite],
    metafile: true,
  });
  writeFileSync(`${FOLDER}/THIRD_PARTY_LICENSES.txt`, licencesOf(Object.keys(metafile.inputs)));
}

/** No bundle can hold a native addon, so it is loaded from node_modules, by a call that bundlers leave alone. */
const requireSqlite: Plugin = {
  name: "require-sqlite",
  setup(bundle) {
    bundle.onResolve({ filter: /^better-sqlite3$/ }, ({ path, namespace }) =>
      namespace === "sqlite" ? { external: true } : { path, namespace: "sqlite" },
    );
    bundle.onLoad({ filter: /./, namespace: "sqlite" }, () => ({
      contents: 'module.exports = require("better-sqlite3");',
    }));
  },
};

// Only the declarations that index.ts leads to. The others name packages whose types a consumer does not have.
function writeTypes(): void {
  const all = mkdtempSync(join(tmpdir(), "wakeline-types-"));
  execSync(`tsc --noEmit false --declaration --emitDeclarationOnly --noCheck --rootDir . --outDir "${all}"`, {
    stdio: "inherit",
  });
  const needed = new Set(["index.d.ts"]);
  for (const file of needed) {
    const path = join(all, "src", file);
    cpSync(path, join(FOLDER, "types", file));
    for (const [, imported] of readFileSync(path, "utf8").matchAll(/"(\.[^"]+)\.ts"/g))
      needed.add(join(dirname(file), `${imported}.d.ts`));
  }
  rmSync(all, { recursive: true });
}
