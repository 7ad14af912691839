import { pathToFileURL } from "node:url";

/** A module of its own, since the one-file build turns every other `import()` into the loading of one of its chunks. */
export function importFile(path: string): Promise<unknown> {
  return import(pathToFileURL(path).href);
}
