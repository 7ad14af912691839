import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { build } from "esbuild";
import { tempFolder } from "../support/folder.ts";
import { runCli } from "../support/server.ts";

const APP = `
  import { readFileSync } from "node:fs";
  import { createSqlSource, createWakeline } from "wakeline";
  import { mcpClient } from "./test/support/client.ts";
  import { execFileSync } from "node:child_process";

  async function main() {
    const { source } = JSON.parse(readFileSync("config.json", "utf8"));
    source.events.broken = { ...source.events["ticket.created"], detect: { mode: "append", query: "SELECT * FROM gone", key: "ticketId" } };
    const wakeline = createWakeline({ source: createSqlSource(source) });
    await wakeline.start();
    const ada = mcpClient("http://127.0.0.1:8787/mcp", wakeline.createKey("1"), { fetch: wakeline.fetch });
    const { cursor } = await ada.poll("ticket.created");
    execFileSync(process.execPath, [process.env.BIN, "sample", "--ticket", "Bundled"]);
    await wakeline.sweep();
    const { events } = await ada.poll("ticket.created", cursor);
    const registered = await wakeline.fetch(new Request("http://127.0.0.1:8787/oauth/register", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ redirect_uris: ["http://127.0.0.1/back"] }),
    }));
    console.log(events[0].data.title, registered.status);
    await wakeline.stop();
  }
  main();`;

for (const [format, file] of [
  ["cjs", "app.cjs"],
  ["esm", "app.mjs"],
]) {
  test(`bundled by esbuild as ${format}, with no options, it sweeps, and shows errors without a logger`, async () => {
    const cwd = tempFolder();
    await runCli(["init"], { cwd });
    mkdirSync(join(cwd, "node_modules"));
    symlinkSync(resolve("node_modules/better-sqlite3"), join(cwd, "node_modules/better-sqlite3"));
    await build({
      stdin: { contents: APP, resolveDir: resolve(".") },
      bundle: true,
      minify: true,
      platform: "node",
      format,
      outfile: join(cwd, file),
      logLevel: "error",
    });
    const env = { ...process.env, BIN: resolve("dist/wakeline.cjs") };
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [file], { cwd, env });
    assert.equal(stdout, "Bundled 201\n");
    assert.match(stderr, /^wakeline: .*no such table: gone/);
  });
}
