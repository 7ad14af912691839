// `npm run build:binary`: a copy of this Node with wakeline.cjs inside, which runs where there is no Node.
import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { inject } from "postject";
import { ONE_FILE } from "./one-file.ts";

const OUTPUT = process.platform === "win32" ? "dist/wakeline.exe" : "dist/wakeline";
const [CONFIG, BLOB] = ["dist/sea.json", "dist/sea.blob"];
// The marker that Node's documentation names. Injecting flips it, which tells Node to run the blob.
const FUSE = "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2";

if (!readFileSync(process.execPath).includes(FUSE)) {
  console.error(
    "This Node is split into a launcher and a shared library, so it cannot be copied. Use a build from nodejs.org.",
  );
  process.exit(1);
}

writeFileSync(CONFIG, JSON.stringify({ main: ONE_FILE, output: BLOB, disableExperimentalSEAWarning: true }));
execFileSync(process.execPath, ["--experimental-sea-config", CONFIG]);
rmSync(OUTPUT, { force: true });
copyFileSync(process.execPath, OUTPUT);
chmodSync(OUTPUT, 0o755);

const isMac = process.platform === "darwin";
if (isMac) execFileSync("codesign", ["--remove-signature", OUTPUT]);
await inject(OUTPUT, "NODE_SEA_BLOB", readFileSync(BLOB), {
  sentinelFuse: FUSE,
  machoSegmentName: "NODE_SEA",
});
if (isMac) execFileSync("codesign", ["--sign", "-", OUTPUT]);

for (const file of [CONFIG, BLOB]) rmSync(file);
console.log(OUTPUT);
