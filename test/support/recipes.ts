import { readFileSync } from "node:fs";
import { parse } from "jsonc-parser";

/** The config under a heading of the manual's page on the API. */
export function recipe(heading: string) {
  const section = readFileSync("docs/api.md", "utf8").split(`\n### ${heading}\n`)[1];
  return parse(/```jsonc?\n(.*?)```/s.exec(section)[1]);
}
