import assert from "node:assert/strict";
import { test } from "node:test";
import { callTool, textOf } from "../support/app-api.ts";
import { clickTwice, openPage, slowDown, withoutBrowser } from "../support/browser.ts";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { COMMENTED, forumSource, startForum } from "../support/forum.ts";
import { startServer, writeConfig } from "../support/server.ts";
import { until } from "../support/wait.ts";

async function serve(t, edit = (_config) => {}) {
  const [forum, folder] = [await startForum(t), tempFolder()];
  const config = { name: "Forum", source: forumSource(forum) };
  edit(config);
  writeConfig(folder, config);
  const server = await startServer(t, folder);
  const connect = async (...flags) => mcpClient(server.endpoint, await server.key(...flags));
  return {
    forum,
    server,
    connect,
    restart: () => startServer(t, folder, { port: server.port }),
    waiting: async () => JSON.parse((await server.cli("approvals", "list", "--json")).stdout),
    texts: () => forum.comments().map(({ text }) => text),
  };
}

const say = (client, text) => callTool(client, "reply", { topicId: 1, text });
const statesOf = async (client) =>
  (await callTool(client, "approval_status")).structuredContent.calls.map(({ state }) => state).reverse();

test("from the command line, a call is shown whole, approved once and declined, also across kills and a restore", async (t) => {
  const { forum, server, connect, restart, waiting, texts } = await serve(t);
  const agent = await connect("--subject", "1", "--ask", "--label", "Helper");
  for (const text of ["Now\n\u001b[2Jin two lines", "Stopped", "Killed", "Declined"]) await say(agent, text);
  const ids = (await waiting()).map(({ id }) => id);
  const { stdout } = await server.cli("approvals");
  assert.match(
    stdout,
    /Reply to a topic\n {2}Helper, as subject 1.*\n {2}Topic 1 {2}https:\/\/forum\.example\/t\/1\n/,
  );
  assert.ok(stdout.includes("  | Now\n  | [U+001B][2Jin two lines\n"));
  await server.cli("backup", "before.db");

  assert.match((await server.cli("approvals", "approve", ids[0])).stderr, /: done/);
  const again = await server.cli("approvals", "approve", ids[0]);
  assert.deepEqual([again.code, /no longer waits/.test(again.stderr)], [1, true]);

  await server.stop("SIGKILL");
  assert.match((await server.cli("approvals", "approve", ids[1])).stderr, /when the server starts/);
  await server.cli("approvals", "approve", ids[2]);
  forum.after = () => texts().includes("Killed");
  const second = await restart();
  await until(() => texts().includes("Killed"));
  await second.stop("SIGKILL");

  const third = await restart();
  assert.match((await server.cli("approvals", "decline", "--all")).stderr, /Declined 1 call/);
  assert.deepEqual(await statesOf(agent), ["done", "done", "unknown", "declined"]);
  await third.stop();
  assert.equal((await server.cli("restore", "before.db")).code, 0);
  assert.deepEqual(await waiting(), []);
  assert.deepEqual(texts().slice(1), ["Stopped", "Killed"]);
});

test("a stopped loop shows in the log, in why, on /admin and on /connections, where one tap decides it", {
  skip: withoutBrowser,
}, async (t) => {
  const { forum, server, connect, texts } = await serve(t, (config) =>
    Object.assign(config, { limits: { agentTurns: 1 } }),
  );
  const [ada, ben] = [
    await connect("--subject", "1", "--act", "--label", "Helper"),
    await connect("--subject", "2", "--act"),
  ];
  const { cursor } = await ada.poll(COMMENTED);
  await say(ben, "Turn 1");
  await until(async () => (await ada.poll(COMMENTED, cursor)).events.length);
  const long = `${"A long line. ".repeat(30)}\n${"x".repeat(300)}`;
  assert.match(textOf(await say(ada, long)), /Waiting for approval/);
  assert.match(server.log(), /a loop was stopped/);
  assert.ok(!server.log().includes("A long line"));
  const { verdict } = JSON.parse((await server.cli("why", "--subject", "1", "--json")).stdout);
  assert.match(verdict.text, /See loop: A loop was stopped .* with reply \(Topic 1\)/);

  const page = await openPage(t, { viewport: { width: 360, height: 740 } });
  await page.goto(`${server.url}/admin`);
  await page.locator("input[type=password]").fill(await server.key("--admin"));
  await page.keyboard.press("Enter");
  await page.getByText("A loop was stopped").waitFor();

  await page.goto(`${server.url}/connections`);
  await page.locator("input[name=code]").fill((await server.cli("invite", "--subject", "1")).stdout.trim());
  await page.keyboard.press("Enter");
  await page.getByText("A loop was stopped").waitFor();
  assert.equal(await page.locator("dd").last().textContent(), long);
  assert.equal(
    await page.getByRole("link", { name: "Topic 1" }).getAttribute("href"),
    "https://forum.example/t/1",
  );
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  const approve = page.getByRole("button", { name: "Approve" });
  assert.ok((await approve.boundingBox()).height >= 44);
  await slowDown(page);
  await clickTwice(approve);
  await page.getByText("Done: Reply to a topic").waitFor();
  assert.deepEqual([texts(), forum.comments().at(-1).author], [["Turn 1", long], 1]);
});
