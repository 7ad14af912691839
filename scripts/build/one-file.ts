import { renameSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { build, type Plugin } from "esbuild";
import { bundleWorker } from "../../src/source/sql/sqlite/worker-script.ts";
import { importNatively, packChunks } from "./chunks.ts";
import { FOR_NODE, sourcePlugins, WITH_PACKAGES } from "./common.ts";
import { licencesOf } from "./licences.ts";
import { chooseSqlite } from "./sqlite.ts";

export const ONE_FILE = "dist/wakeline.cjs";

/** The SDK loads a JSON Schema validator for elicitation, which Wakeline does not use. That for browsers is a tenth of the size. */
const SMALL_VALIDATOR = {
  "@modelcontextprotocol/server/_shims": "./node_modules/@modelcontextprotocol/server/dist/shimsBrowser.mjs",
};

const embedAddon: Plugin = {
  name: "embed-addon",
  setup(bundle) {
    bundle.onResolve({ filter: /\/addon\.ts$/ }, () => ({ path: resolve("src/store/addon-embedded.ts") }));
  },
};

/** The whole program in one file, with SQLite's native addon inside, and the licences of what it holds. */
export async function buildOneFile(): Promise<void> {
  const { addons, alias, nodeCheck } = chooseSqlite();
  const { outputFiles, metafile } = await build({
    ...FOR_NODE,
    ...WITH_PACKAGES,
    entryPoints: ["src/cli/main.ts"],
    format: "esm",
    splitting: true,
    outdir: "dist",
    alias: { ...alias, ...SMALL_VALIDATOR },
    plugins: [
      embedAddon,
      importNatively,
      ...sourcePlugins(await bundleWorker([], alias), "process.execPath"),
    ],
    metafile: true,
    write: false,
  });

  // Written aside and then renamed, so that nobody ever runs half a file.
  const draft = `${ONE_FILE}.${process.pid}`;
  writeFileSync(
    draft,
    `#!/usr/bin/env node\n${nodeCheck}\n${await packChunks(outputFiles, "main.js", addons)}`,
    {
      mode: 0o755,
    },
  );
  renameSync(draft, ONE_FILE);
  writeFileSync("dist/THIRD_PARTY_LICENSES.txt", licencesOf(Object.keys(metafile.inputs)));
}
