// Writes docs/config.schema.json, which editors use to complete and check a config.
import { execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { publishedSchema } from "../src/config/schema.ts";

const OUTPUT = "docs/config.schema.json";

writeFileSync(OUTPUT, JSON.stringify(publishedSchema()));
execSync(`npx biome format --write ${OUTPUT}`, { stdio: "inherit" });
