// The Dockerfile's steps without a container engine: its files, its build on one Node, and its result on another.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, copyFileSync, cpSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { tempFolder } from "../support/folder.ts";

const { NODE_22_DIR = "", NODE_24_DIR = "" } = process.env;
const skip =
  !(NODE_22_DIR && NODE_24_DIR) && "NODE_22_DIR and NODE_24_DIR must name two installations of Node";
const run = promisify(execFile);
const instruction = (pattern) => pattern.exec(readFileSync("Dockerfile", "utf8"))[1];

test("the image's file, built on Node 22, runs there and on Node 24, not as root", { skip }, async (t) => {
  const context = tempFolder();
  for (const [, path] of readFileSync(".dockerignore", "utf8").matchAll(/^!(.+)/gm))
    cpSync(path, join(context, path), { recursive: true });
  const withNode = (folder) => ({ ...process.env, PATH: `${folder}/bin:${process.env.PATH}` });
  await run("sh", ["-c", instruction(/^RUN (npm .*)/m)], { cwd: context, env: withNode(NODE_22_DIR) });

  for (const folder of [NODE_22_DIR, NODE_24_DIR]) {
    const cwd = tempFolder();
    for (const path of [dirname(cwd), cwd]) chmodSync(path, 0o1777);
    const wakeline = join(cwd, "wakeline");
    copyFileSync(join(context, "dist/wakeline.cjs"), wakeline);
    const user = process.getuid() === 0 && { uid: 1000, gid: 1000 };
    const options = { cwd, env: { PATH: `${folder}/bin`, HOME: cwd }, ...user };
    assert.match((await run(wakeline, ["demo"], options)).stdout, /It all happened/);

    await run(wakeline, ["init"], options);
    const server = spawn(wakeline, ["serve", "--child", "--port", "0"], options);
    t.after(() => server.kill("SIGKILL"));
    const { port } = new URL(JSON.parse((await once(server.stdout, "data"))[0]).url);
    const [command, ...args] = JSON.parse(instruction(/^HEALTHCHECK .* CMD (.*)/m).replace("8787", port));
    await run(command, args, options);
    server.kill("SIGTERM");
    assert.equal((await once(server, "exit"))[0], 0);
  }
});
