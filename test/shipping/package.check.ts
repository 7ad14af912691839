// `npm run test:shipping`. It installs packages and may compile SQLite, so it is no part of `npm test`.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { until } from "../support/wait.ts";

const run = async (command, args, options) => (await promisify(execFile)(command, args, options)).stdout;

test("the single executable runs demo and serve with no Node on the PATH", async (t) => {
  const cwd = tempFolder();
  const binary = join(cwd, "wakeline");
  copyFileSync("dist/wakeline", binary);
  const options = { cwd, env: { PATH: cwd, HOME: cwd } };
  assert.match(await run(binary, ["demo"], options), /It all happened/);

  writeFileSync(join(cwd, "config.json"), JSON.stringify({ source: { type: "module", path: "source.mjs" } }));
  writeFileSync(
    join(cwd, "source.mjs"),
    'export default ({ z }) => ({ events: { ping: { description: "Ping", tool: "none", scope: "everyone", payload: z.object({}) } } });',
  );
  const key = (await run(binary, ["keys", "create", "--workspace"], options)).trim();
  const server = spawn(binary, ["serve", "--port", "0"], options);
  t.after(() => server.kill("SIGKILL"));
  let log = "";
  server.stderr.on("data", (chunk) => {
    log += chunk;
  });
  await until(() => log.includes('"ready"'));
  assert.deepEqual(await mcpClient(JSON.parse(log.split("\n")[0]).endpoint, key).eventNames(), ["ping"]);
  server.kill("SIGTERM");
  assert.equal((await once(server, "close"))[0], 0);
});

test("the licences of what the one file holds are beside it", () => {
  const licences = readFileSync("dist/THIRD_PARTY_LICENSES.txt", "utf8");
  for (const name of ["better-sqlite3", "oidc-provider", "undici"])
    assert.match(licences, new RegExp(`^${name} \\d.*\\n\\n.+`, "m"));
});

test("the tarball works when installed elsewhere", async (t) => {
  const cwd = tempFolder();
  await run("npm", ["pack", "--ignore-scripts", "--pack-destination", cwd], {});
  const [tarball] = readdirSync(cwd);
  writeFileSync(
    join(cwd, "package.json"),
    JSON.stringify({ type: "module", allowScripts: { "better-sqlite3": true } }),
  );
  const nodeTypes = `@types/node@${process.versions.node.split(".")[0]}`;
  await run("npm", ["install", `./${tarball}`, "zod", nodeTypes], { cwd });

  await t.test("it holds only what users need", () => {
    const expected = ["CHANGELOG.md", "LICENSE", "README.md", "dist", "docs", "package.json"];
    assert.deepEqual(readdirSync(join(cwd, "node_modules/wakeline")).sort(), expected);
    assert.deepEqual(readdirSync(join(cwd, "node_modules/wakeline/dist")), ["lib"]);
  });

  await t.test("the command runs the demo and writes the preset", async () => {
    const command = join(cwd, "node_modules/.bin/wakeline");
    assert.match(await run(command, ["demo"], { cwd }), /It all happened/);
    const folder = tempFolder();
    await run(command, ["init", "--preset", "gitea"], { cwd: folder });
    const env = { ...process.env, GITEA_DB: "gitea.db", GITEA_URL: "http://127.0.0.1:9" };
    assert.match(await run(command, ["config"], { cwd: folder, env }), /FROM issue/);
  });

  await t.test("the library imports, and its types hold in a strict project", async () => {
    const script = 'console.log(typeof (await import("wakeline")).createWakeline)';
    assert.equal(
      await run(process.execPath, ["--input-type=module", "--eval", script], { cwd }),
      "function\n",
    );
    copyFileSync("test/shipping/consumer.ts", join(cwd, "consumer.ts"));
    const compilerOptions = { strict: true, module: "nodenext", types: ["node"], noEmit: true };
    writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify({ compilerOptions }));
    assert.equal(await run(resolve("node_modules/.bin/tsc"), [], { cwd }).catch((error) => error.stdout), "");
  });
});
