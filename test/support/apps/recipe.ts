import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BIN } from "../server.ts";
import { eventually } from "./app-process.ts";

const shellBlocks = (page: string) =>
  Array.from(readFileSync(`docs/${page}.md`, "utf8").matchAll(/^```sh\n(.*?)```/gms), ([, block]) => block);

/** Types the recipe of a preset's page for one person, and returns once it is watching. It runs until test `t` ends. */
export async function startRecipe(t, { folder, config, server }, subject: string | number) {
  const [script, commands] = shellBlocks(config.preset);
  const call = shellBlocks("presets").find((block) => block.startsWith("# call.sh"));
  for (const text of [call, script]) writeFileSync(join(folder, /^# (\w+\.sh)/.exec(text)[1]), text);
  const env = { ...process.env, ID: String(subject), WAKELINE_URL: server.endpoint };
  const alias = `wakeline() { "${process.execPath}" "${BIN}" "$@"; }`;
  const shell = spawn("sh", ["-ec", `${alias}\n${commands}`], { cwd: folder, env, detached: true });
  let output = "";
  for (const stream of [shell.stdout, shell.stderr]) stream.on("data", (chunk) => (output += chunk));
  t.after(() => process.kill(-shell.pid, "SIGKILL"));

  const names = /watch (.*?) --/.exec(commands)[1].split(" ");
  await eventually(() => {
    assert.equal(shell.exitCode, null, output);
    return names.every((name) => output.includes(`Watching ${name}`));
  });
}
