import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { isServing } from "../../src/store/lock.ts";
import { sample } from "../support/sample.ts";
import { BIN, runCli, startServer, writeConfig } from "../support/server.ts";

test("as a child it says where it is when ready, and stops when its input closes", async (t) => {
  const { folder } = await sample(t);
  const args = [BIN, "serve", "--child", "--port", "0", "--log-level", "error"];
  const child = spawn(process.execPath, args, { cwd: folder });
  t.after(() => child.kill("SIGKILL"));
  const { url } = JSON.parse((await once(child.stdout, "data"))[0]);
  assert.equal((await fetch(`${url}/healthz`)).status, 200);
  assert.ok(isServing(`${folder}/data`));
  child.stdin.end();
  assert.deepEqual(await once(child, "exit"), [0, null]);
  assert.ok(!isServing(`${folder}/data`));
});

test("a locked folder, a port in use and a bad config each have their exit code", async (t) => {
  const { folder, config } = await sample(t);
  const { port } = await startServer(t, folder);
  const serve = async (...args) => (await runCli(["serve", ...args], { cwd: folder })).code;
  assert.equal(await serve("--port", "0"), 75);
  assert.equal(await serve("--port", String(port), "--data-dir", "other"), 69);
  writeConfig(folder, { ...config, sweepSecond: 1 });
  assert.equal(await serve("--port", "0"), 78);
  writeConfig(folder, { ...config, limits: { heldPerSubject: { nothing: 1 } } });
  assert.equal(await serve("--port", "0", "--data-dir", "other"), 78);
});
