import type { BuildOptions, Plugin } from "esbuild";

export const FOR_NODE = {
  bundle: true,
  platform: "node",
  target: "node20.19",
  logLevel: "warning",
} satisfies BuildOptions;

/** Puts the finished SQLite worker in place of the module that bundles it. `requireFrom` is an expression. */
export function embedWorker(code: string, requireFrom: string): Plugin {
  const contents = `export const workerScript = async () => ({ code: ${JSON.stringify(code)}, requireFrom: ${requireFrom} });`;
  return {
    name: "embed-worker",
    setup: (bundle) => bundle.onLoad({ filter: /[\\/]worker-script\.ts$/ }, () => ({ contents })),
  };
}
