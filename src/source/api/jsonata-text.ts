import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

/** JSONata as one script, which both threads load when they need it. The builds replace this module with the text. */
export function jsonataText(): string {
  return readFileSync(createRequire(import.meta.url).resolve("jsonata/jsonata.min.js"), "utf8");
}
