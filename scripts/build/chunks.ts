// Node parses all of a file before it runs any of it, and keeps its text. So the one file holds the program as gzipped
// chunks, and unpacks each when it is first imported: beside SQLite, MySQL's driver costs neither time nor memory.
import { basename } from "node:path";
import { gzipSync } from "node:zlib";
import { type OutputFile, type Plugin, transform } from "esbuild";

// In a single executable, Node's own require() loads only built-in modules, and the addon is a file.
const LOADER = `
const loaded = {};
const loadOutside = require("node:module").createRequire(__filename);
const importFile = (path) => import(require("node:url").pathToFileURL(path).href);
function load(name) {
  if (!Object.hasOwn(chunks, name)) return loadOutside(name);
  if (!loaded[name]) {
    const code = require("node:zlib").gunzipSync(Buffer.from(chunks[name], "base64")).toString();
    const parameters = ["module", "require", "__filename", "__dirname", "nativeImport"];
    const run = require("node:vm").compileFunction(code, parameters, { filename: __filename + name.slice(1) });
    run((loaded[name] = { exports: {} }), load, __filename, __dirname, importFile);
  }
  return loaded[name].exports;
}`;

/** Hands a user's ES module to the loader's `import()`, which is Node's own. */
export const importNatively: Plugin = {
  name: "import-natively",
  setup: (bundle) =>
    bundle.onLoad({ filter: /[\\/]import-file\.ts$/ }, () => ({
      contents: "export const importFile = nativeImport;",
    })),
};

/** One CommonJS script that runs `entry`, from the ES modules of a split build. */
export async function packChunks(files: OutputFile[], entry: string): Promise<string> {
  const chunks: Record<string, string> = {};
  for (const { path, text } of files) {
    const { code } = await transform(text.replace(/^#!.*/, ""), {
      format: "cjs",
      minifyWhitespace: true,
      supported: { "dynamic-import": false },
    });
    chunks[`./${basename(path)}`] = gzipSync(toAscii(code), { level: 9 }).toString("base64");
  }
  return `const chunks = ${JSON.stringify(chunks)};${LOADER}\nload(${JSON.stringify(`./${entry}`)});\n`;
}

// V8 keeps the source in memory, at two bytes a character if a single one needs that. esbuild leaves a few.
function toAscii(code: string): string {
  return code.replace(
    /[\u0080-\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
