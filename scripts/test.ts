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
  .filter((file) => file.endsWith(".test.ts") && isWanted(file))
  .sort();
if (files.length === 0) throw new Error(`No test file begins with ${positionals.join(" or ")}`);

// The fault run has the machine to itself: sweeps keep to a share of real time, so a busy neighbour can stall them.
const isFaultRun = (file: string): boolean => basename(file).startsWith("short-run");
const [quick, slow] = [files.filter((file) => !isSlow(file)), files.filter(isSlow)];
const cores = availableParallelism();
const alone = (file: string): string[] => [file];

// A quick test waits for most of its time, and a slow one keeps a real app busy.
await run(dealt(quick, 3 * cores), 3 * cores);
await run(slow.filter((file) => !isFaultRun(file)).map(alone), cores);
await run(slow.filter(isFaultRun).map(alone), 1);

/** In turn, like cards, so that each group gets its share of every folder. */
function dealt(all: string[], count: number): string[][] {
  return all.slice(0, count).map((_, first) => all.filter((_, index) => index % count === first));
}

async function run(groups: string[][], atOnce: number): Promise<void> {
  if (groups.length === 0) return;
  const flags = ["--test", `--test-concurrency=${atOnce}`, "--test-reporter=spec"];
  if (values.name) flags.push(`--test-name-pattern=${values.name}`);
  const folder = mkdtempSync(join("dist", "tests-"));
  try {
    const entries = await bundleTests(groups, folder);
    const { status } = spawnSync(process.execPath, [...flags, ...entries], { stdio: "inherit" });
    process.exitCode ||= status ?? 1;
  } finally {
    rmSync(folder, { recursive: true });
  }
}
