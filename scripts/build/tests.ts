// A process that loads the source through tsx spends over a second on it, and as much again while its code is cold. So
// the tests are bundled once, and a process runs a whole group of files.
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build, type Plugin } from "esbuild";
import { bundleWorker } from "../../src/source/sql/sqlite/worker-script.ts";
import { FOR_NODE, sourcePlugins } from "./common.ts";

/** These find files of their own at run time. */
const UNBUNDLED = ["better-sqlite3", "esbuild", "playwright-core", "wakeline"];

/** A test finds its fixtures from where its source is. */
const keepUrls: Plugin = {
  name: "keep-urls",
  setup: (bundle) =>
    bundle.onLoad({ filter: /\.ts$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replaceAll("import.meta.url", JSON.stringify(pathToFileURL(path))),
      loader: "ts",
    })),
};

/** Returns a file to run for each group of test files. `folder` must be inside the project, for the packages to be found. */
export async function bundleTests(groups: string[][], folder: string): Promise<string[]> {
  const worker = await bundleWorker(["better-sqlite3"]);
  await build({
    ...FOR_NODE,
    entryPoints: groups.flat(),
    outbase: ".",
    outdir: folder,
    format: "esm",
    splitting: true,
    mainFields: ["module", "main"],
    external: UNBUNDLED,
    banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
    plugins: [...sourcePlugins(worker, "import.meta.url"), keepUrls],
  });
  return groups.map((files, index) => {
    const entry = resolve(folder, `group-${index}.js`);
    writeFileSync(entry, ['import { describe } from "node:test";', ...files.map(suiteOf)].join("\n"));
    return entry;
  });
}

function suiteOf(file: string): string {
  const bundled = `./${file.replace(/\.ts$/, ".js")}`;
  return `describe(${JSON.stringify(file)}, () => import(${JSON.stringify(bundled)}));`;
}
