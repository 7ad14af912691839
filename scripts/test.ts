// Runs the *.test.ts files under test/: the quick ones, or with --slow the *.slow.test.ts, or all whose paths begin with
// an argument. Node 20's runner does not expand globs.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join, normalize } from "node:path";
import { parseArgs } from "node:util";

const { values, positionals } = parseArgs({
  options: { slow: { type: "boolean", default: false } },
  allowPositionals: true,
});
const isWanted = (file: string): boolean =>
  positionals.length > 0
    ? positionals.some((start) => file.startsWith(normalize(start)))
    : file.endsWith(".slow.test.ts") === values.slow;
const files = readdirSync("test", { recursive: true, encoding: "utf8" })
  .map((file) => join("test", file))
  .filter((file) => file.endsWith(".test.ts") && isWanted(file));
if (files.length === 0) throw new Error(`No test file begins with ${positionals.join(" or ")}`);

const flags = ["--import", "tsx", "--test", "--test-concurrency=2", "--test-reporter=spec"];
process.exitCode = spawnSync(process.execPath, [...flags, ...files], { stdio: "inherit" }).status ?? 1;
