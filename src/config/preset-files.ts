import { readdirSync, readFileSync } from "node:fs";

/** Preset → file name → text. Only a run from source reads src/presets. The builds replace this module with the result. */
export function presetFiles(): Record<string, Record<string, string>> {
  const root = new URL("../presets/", import.meta.url);
  const filesOf = (preset: string): [string, string][] =>
    readdirSync(new URL(preset, root)).map((name) => [
      name,
      readFileSync(new URL(`${preset}/${name}`, root), "utf8").replaceAll("\r\n", "\n"),
    ]);
  return Object.fromEntries(readdirSync(root).map((preset) => [preset, Object.fromEntries(filesOf(preset))]));
}
