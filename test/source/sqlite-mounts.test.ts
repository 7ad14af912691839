import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { configFile } from "../support/config-file.ts";
import { sqlite } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";

/** Mounts that are made under these flags are seen by one process, as a container's are. */
const OWN_MOUNTS = process.getuid() === 0 ? ["--mount"] : ["--mount", "--map-root-user"];
const skip = spawnSync("unshare", [...OWN_MOUNTS, "true"]).status !== 0 && "needs Linux's mount namespaces";

/** An app whose user 7 was removed a moment ago, and what `check` says of them with these things mounted. */
async function checkInContainer(t, journal, mounts: ("file" | "folder")[]) {
  const db = await sqlite.create(
    t,
    `CREATE TABLE users (id INTEGER PRIMARY KEY); INSERT INTO users VALUES (7);
    PRAGMA journal_mode = ${journal}; DELETE FROM users`,
  );
  const [outside, inside] = [db.address.path, join(tempFolder(), "app data", "app.db")];
  mkdirSync(dirname(inside));
  writeFileSync(inside, "");
  const mount = {
    file: `mount --bind '${outside}' '${inside}'`,
    folder: `mount --bind '${dirname(outside)}' '${dirname(inside)}'`,
  };
  const source = { type: "sqlite", path: inside, member: "SELECT 1 FROM users WHERE id = :subject" };
  const script = [...mounts.map((what) => mount[what]), 'exec "$@"'].join(" && ");
  const check = [process.execPath, "dist/wakeline.cjs", "check", "--subject", "7"];
  const command = [...OWN_MOUNTS, "sh", "-c", script, "sh", ...check, "--config", configFile({ source })];
  const { stdout } = await promisify(execFile)("unshare", command).catch((error) => error);
  return { said: stdout.replace(/\s+/g, " "), left: readdirSync(dirname(inside)) };
}

test("a WAL database whose file is mounted without its folder is not read", { skip }, async (t) => {
  const { said, left } = await checkInContainer(t, "WAL", ["file"]);
  assert.match(said, /mounted without its folder.*mount the folder/);
  assert.deepEqual(left, ["app.db"]);
});

for (const [journal, ...mounts] of [
  ["WAL", "folder"],
  ["WAL", "folder", "file"],
  ["DELETE", "file"],
]) {
  test(`${journal}: the latest commit is seen with the ${mounts.join(" and the ")} mounted`, {
    skip,
  }, async (t) => {
    assert.match((await checkInContainer(t, journal, mounts)).said, /"7" is not a member/);
  });
}
