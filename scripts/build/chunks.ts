// Node parses all of a file before it runs any of it, and keeps its text. So the one file holds the program as gzipped
// chunks, and unpacks each when it is first imported: beside SQLite, MySQL's driver costs neither time nor memory.
import { basename } from "node:path";
import { gzipSync } from "node:zlib";
import { type OutputFile, type Plugin, transform } from "esbuild";

// V8 keeps a script's text for as long as one of its functions lives. The loader is therefore a script of its own, and the
// file's megabytes of base64 are freed once they are bytes.
const START = `
const loader = new (require("node:module"))(__filename);
loader._compile(LOADER, __filename);
loader.exports(PARTS, ENTRY);`;

// In a single executable, Node's own require() loads only built-in modules, and the addon is a file.
const LOADER = `
const packed = new Map();
const loaded = new Map();
const loadOutside = require("node:module").createRequire(__filename);
const importFile = (path) => import(require("node:url").pathToFileURL(path).href);
function load(name) {
  if (packed.has(name)) {
    const code = require("node:zlib").gunzipSync(packed.get(name)).toString();
    packed.delete(name);
    const parameters = ["module", "require", "__filename", "__dirname", "nativeImport", "PACKED"];
    const run = require("node:vm").compileFunction(code, parameters, { filename: __filename + name.slice(1) });
    loaded.set(name, { exports: {} });
    run(loaded.get(name), load, __filename, __dirname, importFile, packed);
  }
  return loaded.has(name) ? loaded.get(name).exports : loadOutside(name);
}
module.exports = (parts, entry) => {
  for (const name in parts) packed.set(name, Buffer.from(parts[name], "base64"));
  load(entry);
};`;

/** Hands a user's ES module to the loader's `import()`, which is Node's own. */
export const importNatively: Plugin = {
  name: "import-natively",
  setup: (bundle) =>
    bundle.onLoad({ filter: /[\\/]import-file\.ts$/ }, () => ({
      contents: "export const importFile = nativeImport;",
    })),
};

/** One CommonJS script that runs `entry`, from the ES modules of a split build. They find `others` gzipped in `PACKED`. */
export async function packChunks(
  files: OutputFile[],
  entry: string,
  others: Map<string, Buffer>,
): Promise<string> {
  const contents = new Map<string, Buffer | string>(others);
  for (const { path, text } of files) {
    const { code } = await transform(text.replace(/^#!.*/, ""), {
      format: "cjs",
      minifyWhitespace: true,
      supported: { "dynamic-import": false },
    });
    contents.set(`./${basename(path)}`, toAscii(code));
  }
  const parts = Array.from(contents, ([name, content]) => [
    name,
    gzipSync(content, { level: 9 }).toString("base64"),
  ]);
  const values = { LOADER, PARTS: Object.fromEntries(parts), ENTRY: `./${entry}` };
  return START.replace(/LOADER|PARTS|ENTRY/g, (name) => JSON.stringify(values[name as keyof typeof values]));
}

// V8 keeps the source in memory, at two bytes a character if a single one needs that. esbuild leaves a few.
function toAscii(code: string): string {
  return code.replace(
    /[\u0080-\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
