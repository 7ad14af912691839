import { readFileSync } from "node:fs";
import { type BuildOptions, type Plugin, transform } from "esbuild";
import { presetFiles } from "../../src/config/preset-files.ts";
import { jsonataText } from "../../src/source/api/jsonata-text.ts";

export const FOR_NODE = {
  bundle: true,
  platform: "node",
  target: "node20.19",
  logLevel: "warning",
} satisfies BuildOptions;

/** For a build that holds the packages that it uses. */
export const WITH_PACKAGES = {
  mainFields: ["module", "main"],
  minify: true,
} satisfies BuildOptions;

/** What every build of the source needs. `worker` is the bundled SQLite worker, and `requireFrom` an expression. */
export function sourcePlugins(worker: string, requireFrom: string): Plugin[] {
  return [embedPresets(), embedJsonata(), embedWorker(worker, requireFrom), keepModelNames];
}

/**
 * oidc-provider finds its models by class name, and without this, revocation silently does nothing. Keeping every
 * name would cost a call and a dictionary for each function that is made.
 */
const keepModelNames: Plugin = {
  name: "keep-model-names",
  setup: (bundle) =>
    bundle.onLoad({ filter: /[\\/]oidc-provider[\\/]lib[\\/].*\.js$/ }, async ({ path }) => ({
      contents: (await transform(readFileSync(path), { keepNames: true })).code,
    })),
};

/** Puts the finished SQLite worker in place of the module that bundles it. */
function embedWorker(code: string, requireFrom: string): Plugin {
  const contents = `export const workerScript = async () => ({ code: ${JSON.stringify(code)}, requireFrom: ${requireFrom} });`;
  return {
    name: "embed-worker",
    setup: (bundle) => bundle.onLoad({ filter: /[\\/]worker-script\.ts$/ }, () => ({ contents })),
  };
}

/** Puts the text of src/presets in place of the module that reads it. */
function embedPresets(): Plugin {
  const contents = `export const presetFiles = () => (${JSON.stringify(presetFiles())});`;
  return {
    name: "embed-presets",
    setup: (bundle) => bundle.onLoad({ filter: /[\\/]preset-files\.ts$/ }, () => ({ contents })),
  };
}

/** Puts JSONata's text, from which the thread for slow expressions starts, in place of the module that reads it. */
function embedJsonata(): Plugin {
  const contents = `export const jsonataText = () => ${JSON.stringify(jsonataText())};`;
  return {
    name: "embed-jsonata",
    setup: (bundle) => bundle.onLoad({ filter: /[\\/]jsonata-text\.ts$/ }, () => ({ contents })),
  };
}
