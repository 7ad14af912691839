// Each test file is a process, and one that loads the source through tsx spends over a second on it. So the tests are
// bundled once, into chunks that they share.
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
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

/** Returns the files to run in place of `files`. `folder` must be inside the project, for the packages to be found. */
export async function bundleTests(files: string[], folder: string): Promise<string[]> {
  const worker = await bundleWorker(["better-sqlite3"]);
  await build({
    ...FOR_NODE,
    entryPoints: files,
    outbase: ".",
    outdir: folder,
    format: "esm",
    splitting: true,
    mainFields: ["module", "main"],
    external: UNBUNDLED,
    banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
    plugins: [...sourcePlugins(worker, "import.meta.url"), keepUrls],
  });
  return files.map((file) => resolve(join(folder, file.replace(/\.ts$/, ".js"))));
}
