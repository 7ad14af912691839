import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { sample } from "../support/sample.ts";
import { BIN, runCli, startServer } from "../support/server.ts";
import { createVisitor } from "../support/visitor.ts";
import { until } from "../support/wait.ts";

const CREATED = "ticket.created";

function startWatch(t, cwd, args, env) {
  const child = spawn(process.execPath, [BIN, "watch", ...args], { cwd, env: { ...process.env, ...env } });
  t.after(() => child.kill());
  const watch = {
    stdout: "",
    stderr: "",
    exited: once(child, "exit").then(([code]) => code),
    says: (words) => until(() => watch.stderr.includes(words), `"${words}" on stderr`, 30_000),
    titles: () => linesOf(watch.stdout).map(({ data }) => data.title),
    kill: (signal) => child.kill(signal) && watch.exited,
  };
  for (const name of ["stdout", "stderr"]) {
    child[name].on("data", (chunk) => {
      watch[name] += chunk;
    });
  }
  return watch;
}

const linesOf = (text) =>
  text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));

async function desk(t) {
  const world = await sample(t);
  const server = await startServer(t, world.folder);
  const key = await server.key("--subject", "1");
  const env = { WAKELINE_KEY: key, WAKELINE_URL: server.url };
  const file = (name) => join(world.folder, name);
  return {
    ...world,
    server,
    key,
    file,
    read: (name) => (existsSync(file(name)) ? readFileSync(file(name), "utf8") : ""),
    watch: (...args) => startWatch(t, world.folder, args, env),
    refusal: async (...args) => (await runCli(["watch", ...args], { cwd: world.folder, env })).stderr,
  };
}

test("it prints JSON lines, resumes after a drop, and ends when its key does", async (t) => {
  const { folder, server, key, open, ...world } = await desk(t);
  const watch = world.watch(CREATED);
  await watch.says("Watching");
  open(1, "One");
  await until(() => watch.stdout.includes("One"));
  assert.equal(await server.stop(), 0);
  open(1, "Two");
  const second = await startServer(t, folder, { port: server.port });
  await until(() => watch.stdout.includes("Two"), "the second event", 30_000);

  await second.cli("keys", "revoke", key);
  assert.equal(await watch.exited, 1);
  assert.deepEqual(watch.titles(), ["One", "Two"]);
});

test("without a name it follows all that is offered, and keeps its place from the start, across a kill", async (t) => {
  const { server, open, refusal, ...world } = await desk(t);
  const first = world.watch("--state", "place.json");
  await Promise.all([first.says(`Watching ${CREATED}`), first.says("Watching paged")]);
  assert.match(await refusal("--state", "place.json"), /another watch is using it/);
  await first.kill("SIGKILL");

  open(1, "While away");
  open(2, "Another team's");
  await fetch(`${server.url}/ingest`, {
    method: "POST",
    headers: { authorization: `Bearer ${await server.key("--ingest")}` },
    body: JSON.stringify({ name: "paged", id: "1", data: { level: 1, note: "Wake up", teamId: 1 } }),
  });
  const second = world.watch("--state", "place.json");
  await until(() => second.stdout.includes("While away") && second.stdout.includes("Wake up"));
  assert.equal(linesOf(second.stdout).length, 2);
});

test("a burst is one run of bounded size, and its text never reaches the shell", async (t) => {
  const { app, open, read, file, ...world } = await desk(t);
  const watch = world.watch(CREATED, "--exec", "tee -a got | wc -l >> sizes");
  await watch.says("Watching");
  const titles = Array.from({ length: 250 }, (_, i) => `$(touch ran) \`touch ran\` '${i}"\n`);
  app.transaction(() => titles.map((title) => open(1, title)))();
  await until(
    () =>
      read("sizes")
        .split("\n")
        .reduce((sum, size) => sum + Number(size), 0) === 250,
  );
  assert.deepEqual(read("sizes").trim().split(/\s+/), ["100", "100", "50"]);
  assert.deepEqual(
    linesOf(read("got")).map(({ data }) => data.title),
    titles,
  );
  assert.ok(!existsSync(file("ran")));
});

test("the place moves only on exit 0, and a failing command is tried again after growing pauses", async (t) => {
  const { open, read, file, ...world } = await desk(t);
  const args = [CREATED, "--state", "place.json", "--exec", "test -e mended && cat >> got"];
  const first = world.watch(...args);
  await first.says("Watching");
  open(1, "One");
  await first.says("exit code 1. Trying again in 1 s");
  await first.says("Trying again in 2 s");
  await first.kill("SIGKILL");

  writeFileSync(file("mended"), "");
  const before = read("place.json");
  const second = world.watch(...args);
  await until(() => read("got").includes("One") && read("place.json") !== before);
  open(1, "Two");
  await until(() => read("got").includes("Two"));
  assert.deepEqual(
    linesOf(read("got")).map(({ data }) => data.title),
    ["One", "Two"],
  );
  assert.doesNotMatch(second.stderr, /skipped/);
});

test("a hung command is ended with all that it started, by the timeout and when the watch stops", async (t) => {
  const { open, read, ...world } = await desk(t);
  const watch = world.watch(CREATED, "--timeout", "2", "--exec", "sleep 600 & echo $! >> pids; wait");
  await watch.says("Watching");
  open(1, "One");
  await watch.says("ended after 2 s");
  await until(() => read("pids").split("\n").length === 3);
  await watch.kill("SIGTERM");
  const isRunning = (pid) =>
    existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  await until(() => !read("pids").trim().split("\n").some(isRunning));
});

test("a gap wakes the command, which is given the endpoint and a token", async (t) => {
  const { server, key, read, file, ...world } = await desk(t);
  // As a place from before a restore, or from another server, would be.
  writeFileSync(
    file("place.json"),
    `\uFEFF${JSON.stringify({ cursors: { [CREATED]: `w1.AAAAAAAA.${"A".repeat(22)}` } })}`,
  );
  world.watch(
    CREATED,
    "--state",
    "place.json",
    "--exec",
    'cat > got; echo "$WAKELINE_URL $WAKELINE_KEY" > env',
  );
  await until(() => read("env") !== "");
  assert.deepEqual(linesOf(read("got")), [{ type: "gap", name: CREATED }]);
  assert.equal(read("env"), `${server.endpoint} ${key}\n`);
});

test("mistakes are named, and a file that is not its own is left alone", async (t) => {
  const { read, refusal } = await desk(t);
  const config = read("config.json");
  assert.match(await refusal("--state", "config.json"), /watch did not write it/);
  assert.equal(read("config.json"), config);
  assert.match(await refusal(CREATED, "ticket.craeted"), /ticket\.craeted/);
  assert.match(await refusal("--cursor", "x"), /the place of one event/);
});

test("without a key a person signs in once, the tokens are renewed, and a revoked sign-in ends it", async (t) => {
  const { folder, server, open, file } = await desk(t);
  const start = () => startWatch(t, folder, ["--url", server.url], { XDG_CONFIG_HOME: file("home") });
  const first = start();
  await first.says("/oauth/authorize");
  const page = await createVisitor(fetch, server.url).open(/http\S+authorize\S+/.exec(first.stderr)[0]);
  const code = (await server.cli("invite", "--subject", "1")).stdout.trim();
  const consent = await page.submit("/sign-in", { code });
  assert.match(consent.text, /wakeline watch on/);
  const { leftFor } = await consent.submit("/oauth/consent", { decision: "allow" });
  assert.equal((await fetch(`${leftFor.origin}/callback?code=x&state=guessed`)).status, 404);
  assert.match(await (await fetch(leftFor)).text(), /You are signed in/);
  await first.says(`Watching ${CREATED}`);
  await first.kill("SIGTERM");

  const path = join(file("home/wakeline"), readdirSync(file("home/wakeline"))[0]);
  assert.equal(statSync(path).mode & 0o077, 0);
  const saved = JSON.parse(readFileSync(path, "utf8"));
  writeFileSync(path, JSON.stringify({ ...saved, tokens: { ...saved.tokens, access_token: "expired" } }));
  const second = start();
  await second.says(`Watching ${CREATED}`);
  open(2, "Another team's");
  open(1, "Mine");
  await until(() => second.stdout.includes("Mine"));

  const body = new URLSearchParams({
    token: JSON.parse(readFileSync(path, "utf8")).tokens.refresh_token,
    client_id: saved.client.client_id,
  });
  await fetch(`${server.url}/oauth/revoke`, { method: "POST", body });
  assert.equal(await second.exited, 1);
  assert.deepEqual(second.titles(), ["Mine"]);
  assert.match(second.stderr, /The sign-in has ended/);
  assert.doesNotMatch(second.stderr, /authorize/);
});

test("of two watches that are started before any sign-in, the first can still finish its own", async (t) => {
  const { folder, server, file } = await desk(t);
  const start = () => startWatch(t, folder, ["--url", server.url], { XDG_CONFIG_HOME: file("home") });
  const first = start();
  await first.says("/oauth/authorize");
  await start().says("/oauth/authorize");
  const page = await createVisitor(fetch, server.url).open(/http\S+authorize\S+/.exec(first.stderr)[0]);
  const code = (await server.cli("invite", "--subject", "1")).stdout.trim();
  const consent = await page.submit("/sign-in", { code });
  const { leftFor } = await consent.submit("/oauth/consent", { decision: "allow" });
  assert.match(await (await fetch(leftFor)).text(), /You are signed in/);
});
