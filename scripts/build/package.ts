import { execSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { bundleWorker } from "../../src/source/sql/sqlite/worker-script.ts";
import { embedPresets, embedWorker, FOR_NODE } from "./common.ts";

const FOLDER = "dist/lib";

/** What npm installs: the library, its types and the command. They use the installed packages, on any platform. */
export async function buildPackage(): Promise<void> {
  rmSync(FOLDER, { recursive: true, force: true });
  await build({
    ...FOR_NODE,
    entryPoints: { index: "src/index.ts", cli: "src/cli/main.ts" },
    outdir: FOLDER,
    format: "esm",
    packages: "external",
    // Without chunks, the packages behind a lazy import would all be loaded at start.
    splitting: true,
    plugins: [embedPresets(), embedWorker(await bundleWorker(["better-sqlite3"]), "import.meta.url")],
  });
  writeTypes();
}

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
