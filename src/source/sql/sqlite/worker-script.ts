import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** The worker as one script. It finds what is `external` through the `require` that it is given. */
export async function bundleWorker(external: string[], alias: Record<string, string> = {}): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL("worker.ts", import.meta.url))],
    bundle: true,
    platform: "node",
    target: "node20.19",
    minify: true,
    write: false,
    external,
    alias,
  });
  return outputFiles.map(({ text }) => text).join("");
}

let bundled: Promise<string> | undefined;

/**
 * A worker is started from text: a single executable has no script on disk, and a worker on Node 20 cannot
 * load TypeScript. Only a run from source bundles it here. The builds replace this module with the result.
 */
export async function workerScript(): Promise<{ code: string; requireFrom: string }> {
  bundled ??= bundleWorker(["better-sqlite3"]);
  return { code: await bundled, requireFrom: import.meta.url };
}
