import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { parse } from "jsonc-parser";
import { callTool, textOf } from "../support/app-api.ts";
import { withoutMediaWiki as skip, startMediaWiki } from "../support/apps/mediawiki.ts";
import { mcpClient } from "../support/client.ts";
import { follow } from "../support/example.ts";
import { tempFolder } from "../support/folder.ts";
import { freePort } from "../support/programs.ts";
import { recipe } from "../support/recipes.ts";
import { runCli, startServer, writeConfig } from "../support/server.ts";
import { createVisitor } from "../support/visitor.ts";
import { until } from "../support/wait.ts";

function inFile(path, sql) {
  const db = new Database(path);
  const statement = db.prepare(sql);
  const result = statement.reader ? statement.all() : statement.run();
  db.close();
  return result;
}

test("the manual's config for MediaWiki", { skip }, async (t) => {
  const wiki = await startMediaWiki(t, { Ada: "board", Bob: "writer", Cy: null });
  const [cwd, port] = [tempFolder(), await freePort()];
  const env = { WIKI_DB: wiki.database, WIKI_URL: wiki.url };
  writeConfig(cwd, { ...recipe("Sessions"), publicUrl: `http://127.0.0.1:${port}` });
  const link = (input) => runCli(["accounts", "link"], { cwd, env, input });
  const server = await startServer(t, cwd, { env, port });
  const forgetSessions = () => assert.ok(inFile(wiki.cache, "DELETE FROM objectcache").changes > 0);

  await t.test("a bot password signs its person in, by the command or on the page", async () => {
    assert.match(
      (await link(`Ada@agent:${"a".repeat(32)}`)).stderr,
      /does not accept.*user:password.*Name@bot/,
    );
    assert.match((await link(wiki.tokens.Ada)).stderr, /Linked the token of Ada \(3\)/);
    assert.equal((await link(wiki.tokens.Bob)).stdout, "4\n");
    const [user, token] = wiki.tokens.Cy.split(":");
    const page = await createVisitor(fetch, server.url).open(`${server.url}/connections`);
    assert.match((await page.submit("/sign-in/token", { user, token })).text, /Cy/);
  });

  const clients = [];
  for (const subject of ["3", "4", "5"])
    clients.push(mcpClient(server.endpoint, await server.key("--act", "--subject", subject)));
  const [ada, bob, cy] = clients;
  const watches = await Promise.all(
    clients.map((client) => follow(client, "page.edited", { includeOwn: true })),
  );
  const titlesUpTo = (last) =>
    Promise.all(
      watches.map((seen) =>
        until(async () => {
          const titles = (await seen().catch(() => [])).map(({ title }) => title);
          return titles.includes(last) && titles;
        }, `the event of ${last}`),
      ),
    );
  const authorOf = (title) =>
    inFile(
      wiki.database,
      `SELECT CAST(actor_name AS TEXT) AS name FROM recentchanges JOIN actor ON actor_id = rc_actor WHERE CAST(rc_title AS TEXT) = '${title}'`,
    ).at(-1).name;

  await t.test("each person hears and reads only what they may read", async () => {
    await wiki.edit("Ada", "Board:Layoffs", "Not yet public");
    await wiki.edit("Ada", "Lunch/Friday menu", "Soup");
    assert.deepEqual(await titlesUpTo("Lunch/Friday menu"), [
      ["Layoffs", "Lunch/Friday menu"],
      ["Lunch/Friday menu"],
      ["Lunch/Friday menu"],
    ]);
    const [{ revisionId }] = await watches[0]();
    assert.deepEqual((await callTool(ada, "get_revision", { revisionId })).structuredContent, {
      title: "Board:Layoffs",
      author: "Ada",
      text: "Not yet public",
    });
    assert.match(
      textOf(await callTool(bob, "get_revision", { revisionId })),
      /^Error: The app refused: .*not allowed/,
    );
    assert.match(textOf(await callTool(ada, "get_revision", { revisionId: 999 })), /^Error: .*Not found/);
  });

  await t.test("each person writes as themselves, and a refusal with status 200 is an error", async () => {
    const text = "a&title=Board:Layoffs&token={csrf} + 100% ä";
    assert.equal(
      (await callTool(bob, "add_to_page", { title: "Notes", text })).structuredContent.title,
      "Notes",
    );
    assert.deepEqual([await wiki.textOf("Notes"), authorOf("Notes")], [text, "Bob"]);
    assert.match(
      textOf(await callTool(cy, "add_to_page", { title: "Notes", text: "No" })),
      /^Error: The app refused: .*(limited to|not allowed|permission)/,
    );
    assert.match(
      textOf(await callTool(bob, "add_to_page", { title: "Board:Layoffs", text: "No" })),
      /^Error: The app refused/,
    );
    const outcomes = inFile(join(cwd, "data/wakeline.db"), "SELECT outcome FROM toolCalls WHERE writes");
    assert.deepEqual(
      outcomes.map(({ outcome }) => outcome),
      ["ok", "refused", "refused"],
    );
  });

  await t.test("after the wiki has forgotten its sessions, calls work and no event is lost", async () => {
    await titlesUpTo("Notes");
    forgetSessions();
    await wiki.edit("Ada", "Board:Merger", "Hush");
    await wiki.edit("Ada", "Picnic", "Sunday");
    const open = ["Lunch/Friday menu", "Notes", "Picnic"];
    assert.deepEqual(await titlesUpTo("Picnic"), [
      ["Layoffs", "Lunch/Friday menu", "Notes", "Merger", "Picnic"],
      open,
      open,
    ]);

    const { revisionId } = (await watches[2]()).at(-1);
    forgetSessions();
    assert.equal((await callTool(cy, "get_revision", { revisionId })).structuredContent.text, "Sunday");
    assert.equal(
      (await callTool(bob, "add_to_page", { title: "Picnic", text: " at noon" })).isError,
      undefined,
    );
    assert.deepEqual([await wiki.textOf("Picnic"), authorOf("Picnic")], ["Sunday at noon", "Bob"]);
  });

  await t.test("check and why log in too, and nothing shows a password", async () => {
    const [check, why] = [
      await server.cli("check", "--subject", "4"),
      await server.cli("why", "--subject", "4"),
    ];
    assert.match(
      check.stdout,
      /turns a stranger away.*knows "4".*would get.*Picnic.*GET \/api\.php.*is answered.*Found no problems/s,
    );
    assert.doesNotMatch(why.stdout, /no longer accepts|cannot/);
    for (const token of Object.values(wiki.tokens))
      assert.ok(!(check.stdout + why.stdout + server.log()).includes(token.split(":")[1]));
  });

  await t.test("a bot password that was deleted must be linked again", async () => {
    inFile(wiki.database, "DELETE FROM bot_passwords WHERE bp_user = 4");
    assert.match(
      textOf(await callTool(bob, "add_to_page", { title: "Picnic", text: "?" })),
      /^Error: .*link their account/,
    );
  });

  await t.test(
    "init finds the titles and the registration times, which the wiki keeps as bytes",
    async () => {
      const folder = tempFolder();
      await runCli(["init", "--from", wiki.database, "--tables", "page"], { cwd: folder });
      const draft = readFileSync(join(folder, "config.json"), "utf8");
      assert.match(draft, /user_registration` AS TEXT\) AS since/);
      writeConfig(folder, { ...parse(draft), publicUrl: server.url });
      assert.match((await runCli(["check"], { cwd: folder })).stdout, /"title":"Picnic"/);
    },
  );
});
