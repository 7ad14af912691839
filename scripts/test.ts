// Runs the *.test.ts files under test/: the quick ones, or with --slow the *.slow.test.ts, or all whose paths begin with
// an argument. Node 20's runner does not expand globs.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { basename, join, normalize } from "node:path";
import { parseArgs } from "node:util";
import { bundleTests } from "./build/tests.ts";

const { values, positionals } = parseArgs({
  options: { slow: { type: "boolean", default: false }, name: { type: "string" } },
  allowPositionals: true,
});
const isSlow = (file: string): boolean => file.endsWith(".slow.test.ts");
const isWanted = (file: string): boolean =>
  positionals.length > 0
    ? positionals.some((start) => file.startsWith(normalize(start)))
    : isSlow(file) === values.slow;
const files = readdirSync("test", { recursive: true, encoding: "utf8" })
  .map((file) => join("test", file))
  .filter((file) => file.endsWith(".test.ts") && isWanted(file));
if (files.length === 0) throw new Error(`No test file begins with ${positionals.join(" or ")}`);

// A quick test waits about half of its time, and a slow one keeps a real app busy.
const atOnce = availableParallelism() * (files.some(isSlow) ? 1 : 2);
const flags = ["--test", `--test-concurrency=${atOnce}`, "--test-reporter=spec"];
if (values.name) flags.push(`--test-name-pattern=${values.name}`);
const folder = mkdtempSync(join("dist", "tests-"));
try {
  const bundled = await bundleTests(files, folder);
  // The fault run has the machine to itself: sweeps keep to a share of real time, so a busy neighbour can stall them.
  const isFaultRun = (file: string): boolean => basename(file).startsWith("short-run");
  for (const group of [bundled.filter((file) => !isFaultRun(file)), bundled.filter(isFaultRun)]) {
    if (group.length === 0) continue;
    const { status } = spawnSync(process.execPath, [...flags, ...group], { stdio: "inherit" });
    process.exitCode ||= status ?? 1;
  }
} finally {
  rmSync(folder, { recursive: true });
}
