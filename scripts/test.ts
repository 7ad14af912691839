// Runs every *.test.ts under test/, or those that the arguments begin. Node 20's runner does not expand globs.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join, normalize } from "node:path";

const wanted = process.argv.length > 2 ? process.argv.slice(2).map(normalize) : ["test"];
const files = readdirSync("test", { recursive: true, encoding: "utf8" })
  .map((file) => join("test", file))
  .filter((file) => file.endsWith(".test.ts") && wanted.some((start) => file.startsWith(start)));
if (files.length === 0) throw new Error(`No test file begins with ${wanted.join(" or ")}`);

const flags = ["--import", "tsx", "--test", "--test-concurrency=2", "--test-reporter=spec"];
process.exitCode = spawnSync(process.execPath, [...flags, ...files], { stdio: "inherit" }).status ?? 1;
