import assert from "node:assert/strict";
import { test } from "node:test";
import { writeSample } from "../../src/cli/sample/desk.ts";
import { tempFolder } from "../support/folder.ts";
import { runCli, startServer } from "../support/server.ts";
import { createVisitor } from "../support/visitor.ts";

function sampleFolder() {
  const folder = tempFolder();
  writeSample(folder);
  return folder;
}

test("invite prints only a code, which a running server takes; --cancel takes it all back", async (t) => {
  const server = await startServer(t, sampleFolder());
  const invite = async () => (await server.cli("invite", "--subject", "1")).stdout;
  const [used, unused] = await Promise.all([invite(), invite()]);
  assert.match(used, /^(\w{5}-){3}\w{5}\n$/);

  const visitor = createVisitor(fetch, server.url);
  const open = () => visitor.open(`${server.url}/connections`);
  const signIn = await open();
  assert.equal((await signIn.submit("/sign-in", { code: "x".repeat(70_000) })).status, 413);
  assert.match((await signIn.submit("/sign-in", { code: used })).text, /Signed in as Ada/);

  assert.match(
    (await server.cli("invite", "--subject", "1", "--cancel")).stderr,
    /cancelled: 1.*signed out: 1/,
  );
  assert.equal((await (await open()).submit("/sign-in", { code: unused })).status, 400);
});

test("invite names what is wrong with its input", async () => {
  const cwd = sampleFolder();
  for (const [flags, message] of [
    [[], /--subject/],
    [["--subject", "Ada"], /"Ada" is not a member/],
    [["--subject", "1", "--hours", "soon"], /must be a number/],
  ]) {
    const { code, stdout, stderr } = await runCli(["invite", ...flags], { cwd });
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, message);
  }
});
