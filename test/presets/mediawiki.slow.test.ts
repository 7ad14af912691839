import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { parse } from "jsonc-parser";
import { eventually } from "../support/apps/app-process.ts";
import { withoutMediaWiki as skip, startMediaWiki } from "../support/apps/mediawiki.ts";
import { assertAgreement, assertConfirmsNothing, complaints, servePreset } from "../support/apps/preset.ts";
import { startRecipe } from "../support/apps/recipe.ts";
import { eachDatabase } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";
import { recipe } from "../support/recipes.ts";
import { runCli, writeConfig } from "../support/server.ts";
import { createVisitor } from "../support/visitor.ts";

const CY = "Cy Müller";
const [ADA_ID, BOB_ID] = ["3", "4"];

function inFile(path, sql) {
  const db = new Database(path);
  const result = db.exec(sql).prepare("SELECT total_changes()").pluck().get();
  db.close();
  return result;
}

eachDatabase(({ type, create }) => {
  test("the MediaWiki preset, beside a real MediaWiki", { skip }, async (t) => {
    const wiki = await startMediaWiki(t, await create(t, "SELECT 1"), {
      Ada: "board",
      Bob: "writer",
      [CY]: null,
    });
    const wakeline = await servePreset(t, wiki);
    const scene = { wiki, wakeline };
    await testEvents(t, scene);
    // The rest is the same on every database.
    if (type !== "sqlite") return;
    await testAccess(t, scene);
    await testActing(t, scene);
    await testSessions(t, scene);
  });
});

async function testEvents(t, { wiki, wakeline: { waitFor, replay, readDetail, succeed, folder, config } }) {
  await t.test("each event says what happened, and its tool reads the diff", async () => {
    const title = "Help:Café/Salt & pepper";
    const first = await wiki.edit("Bob", title, "Soup\nBread <b>& butter</b>");
    const about = (revisionId) => ({
      revisionId,
      pageId: 2,
      namespace: 12,
      title,
      author: "Bob",
      url: `${wiki.url}/index.php?diff=${revisionId}`,
      tool: "get_revision",
    });
    assert.deepEqual(await waitFor(CY, "page.created", 1), [{ ...about(first), isBot: false }]);

    const text = "Soup\nBread <b>& jam</b>";
    const { newrevid } = await wiki.act("Bob", "edit", { title, text, summary: "Sweeter", minor: 1 });
    const edited = await waitFor(CY, "page.edited", 1);
    assert.deepEqual(edited, [{ ...about(newrevid), isMinor: true, isBot: false }]);
    const { savedAt, ...detail } = await readDetail(CY, edited[0]);
    const diff = " Soup\n-Bread <b>& butter</b>\n+Bread <b>& jam</b>";
    assert.deepEqual(detail, { title, revisionId: newrevid, author: "Bob", summary: "Sweeter", diff, text });

    await wiki.act("Bob", "move", { from: title, to: "Menu" });
    const moved = await waitFor(CY, "page.moved", 1);
    assert.deepEqual(moved, [
      { ...about(moved[0].revisionId), namespace: 0, title: "Menu", previousTitle: title },
    ]);
    assert.equal((await replay(CY, "page.created")).length, 1);
  });

  await t.test("a talk page's edits go to its owner alone, unless they are the owner's", async () => {
    await wiki.edit("Bob", "User talk:Bob", "A note to self");
    await wiki.edit("Ada", "User talk:Bob/Archive", "Old");
    for (const name of ["Bob", CY]) await wiki.edit("Ada", `User talk:${name}`, "Hello");
    for (const name of ["Bob", CY])
      assert.deepEqual(
        (await waitFor(name, "attention.requested", 1)).map(({ title, author }) => [title, author]),
        [[`User talk:${name}`, "Ada"]],
      );
    assert.deepEqual(await replay("Ada", "attention.requested"), []);
  });

  await t.test("a search leaves out a hidden namespace", async () => {
    for (const title of ["Board:Layoffs", "Picnic"]) await wiki.edit("Ada", title, "About marmalade");
    const found = async (name, query = "marmalade") =>
      (await succeed(name, "search_pages", { query })).pages.map(({ title }) => title).sort();
    await eventually(async () => (await found("Ada")).length === 2);
    assert.deepEqual([await found("Bob"), await found("Bob", "nowhere")], [["Picnic"], []]);
  });

  await t.test("check finds nothing amiss, with the prefix or schema that init found", async () => {
    const tablePrefix = { mysql: "mw_", postgres: "mediawiki." }[config.source.type];
    assert.deepEqual(config.presetOptions, tablePrefix && { tablePrefix });
    assert.deepEqual(await complaints(folder, "--subject", ADA_ID), []);
  });
}

async function testAccess(t, { wiki, wakeline: { linesOf, replay, succeed, refusal } }) {
  await t.test("each person gets what MediaWiki's API shows them", async () => {
    await wiki.edit("Ada", "Board:Layoffs", "Not yet public");
    await wiki.act("Ada", "move", { from: "Board:Layoffs", to: "Board:Plans" });
    await wiki.edit("Bob", "Gossip", "Soon out of sight");
    await wiki.act("Ada", "move", { from: "Gossip", to: "Board:Gossip" });
    const hidden = await wiki.edit("Bob", "Picnic", "SECRET");
    const sunday = { title: "Picnic", text: "On Sunday", summary: "SECRET" };
    const { newrevid: nameless } = await wiki.act("Bob", "edit", sunday);
    await wiki.edit("Ada", "Picnic", "On Monday");

    const EVENTS = { new: "page.created", edit: "page.edited", move: "page.moved" };
    async function fromWiki(name) {
      const list = { list: "recentchanges", rcprop: "ids|loginfo", rclimit: "max" };
      const lines = [];
      for (const { type, logtype, revid } of (await wiki.request("Ada", list)).query.recentchanges) {
        const asked = { prop: "revisions", rvprop: "content|user", rvslots: "main", revids: revid };
        const [revision] = (await wiki.request(name, asked)).query?.pages?.[0].revisions ?? [];
        // The first revision is the installer's.
        if (revid > 1 && EVENTS[logtype ?? type] && revision?.slots.main.content)
          lines.push(`${EVENTS[logtype ?? type]} ${revid} ${revision.user}`);
      }
      return lines;
    }
    const fromWakeline = async (name) =>
      (await linesOf(name, (data) => `${data.revisionId} ${data.author}`)).filter((line) =>
        line.startsWith("page."),
      );
    const total = (await fromWiki("Ada")).length;
    await eventually(async () => (await fromWakeline("Ada")).length >= total, "every event is recorded");

    await wiki.act("Ada", "revisiondelete", { type: "revision", ids: hidden, hide: "content" });
    await wiki.act("Ada", "revisiondelete", { type: "revision", ids: nameless, hide: "user|comment" });
    await assertAgreement(Object.keys(wiki.tokens), fromWakeline, fromWiki);
    assert.ok(!(await replay(CY, "page.edited")).some(({ revisionId }) => revisionId === hidden));
    assert.match(await refusal(CY, "get_revision", { revisionId: hidden }), /Not found/);
    assert.doesNotMatch(
      JSON.stringify(await succeed(CY, "get_revision", { revisionId: nameless })),
      /SECRET|Bob/,
    );
    assert.match(await refusal("Bob", "get_page", { title: "Board:Plans" }), /not allowed/);
    assert.match(await refusal("Bob", "get_page", { title: "Nowhere" }), /Not found/);
  });
}

async function testActing(t, { wiki, wakeline }) {
  const { succeed, refusal, waitFor, replay } = wakeline;
  const title = "Notes";
  const page = () => succeed("Ada", "get_page", { title });

  await t.test("an agent writes as its person, does not wake itself, and is told of a refusal", async () => {
    const text = "a&title=Board:Layoffs&token={csrf} + 100% ä";
    await succeed("Bob", "edit_page", { title, text });
    await succeed("Bob", "add_section", { title, heading: "More", text: "Words" });
    const { author, text: whole } = await page();
    assert.deepEqual([author, whole], ["Bob", `${text}\n\n== More ==\n\nWords`]);
    assert.equal((await waitFor("Ada", "page.edited", 1, { title }))[0].byAgent, true);
    assert.deepEqual(await replay("Bob", "page.edited", { title, includeOwn: false }), []);

    const no = { heading: "No", text: "No" };
    assert.match(
      await refusal(CY, "add_section", { title, ...no }),
      /The app refused: .*(limited to|permission)/,
    );
    assert.match(await refusal("Bob", "add_section", { title: "Board:Plans", ...no }), /The app refused/);
  });

  await t.test("edit_page overwrites no newer edit, not even its own person's", async () => {
    const { revisionId: stale } = await page();
    const latest = await wiki.edit("Bob", title, "By hand");
    for (const baseRevisionId of [stale, 0, undefined])
      assert.match(
        await refusal("Bob", "edit_page", { title, text: "Lost", baseRevisionId }),
        /not the page's latest/,
      );
    assert.equal((await page()).text, "By hand");
    await succeed("Bob", "edit_page", { title, text: "By an agent", baseRevisionId: latest });
    assert.equal((await page()).text, "By an agent");
  });

  await t.test("a title whose namespace has no name here cannot be taken for another page's", async () => {
    const [moved] = await replay("Ada", "page.moved", { namespace: 3000 });
    assert.deepEqual([moved.title, moved.previousTitle], ["{{ns:3000}}:Plans", "{{ns:3000}}:Layoffs"]);
    assert.match(
      await refusal("Ada", "add_section", { title: moved.title, heading: "A", text: "B" }),
      /Bad title/,
    );
  });

  await t.test("the manual's patrol lists an edit that adds a link", async (t) => {
    await startRecipe(t, wakeline, BOB_ID);
    await wiki.edit("Ada", title, "No link");
    const linking = await wiki.edit("Ada", title, "See https://pills.example");
    await waitFor("Ada", "page.created", 1, { title: "Project:New links" });
    const { text, author } = await succeed("Ada", "get_page", { title: "Project:New links" });
    assert.deepEqual([text.match(/Diff\/\d+/g), author], [[`Diff/${linking}`], "Bob"]);
  });
}

async function testSessions(t, { wiki, wakeline: { folder, config, server, succeed, refusal, replay } }) {
  const { path } = wiki.address;
  const forgetSessions = () => assert.ok(inFile(wiki.cache, "DELETE FROM objectcache") > 0);

  await t.test("a bot password signs its person in, with the manual's recipe and on the page", async () => {
    const cwd = tempFolder();
    writeConfig(cwd, { source: { ...wiki.address, api: { ...recipe("Sessions").api, url: wiki.url } } });
    const link = (input) => runCli(["accounts", "link"], { cwd, input });
    assert.match((await link(`Ada@agent:${"a".repeat(32)}`)).stderr, /does not accept.*user:password/);
    assert.match((await link(wiki.tokens.Ada)).stderr, /Linked the token of Ada \(3\)/);
    const [user, token] = wiki.tokens[CY].split(":");
    const page = await createVisitor(fetch, server.url).open(`${server.url}/connections`);
    assert.match((await page.submit("/sign-in/token", { user, token })).text, /Cy/);
  });

  await t.test("after the wiki has forgotten its sessions, calls work and no event is lost", async () => {
    await wiki.request("Ada", { meta: "userinfo" });
    forgetSessions();
    for (const title of ["Board:Merger", "Outing"]) await wiki.edit("Ada", title, "Hush");
    const titlesOf = (name) =>
      eventually(async () => {
        const titles = (await replay(name, "page.created").catch(() => [])).map(({ title }) => title);
        return titles.includes("Outing") && titles.slice(-2);
      }, `${name} hears of the outing`);
    assert.deepEqual(
      [await titlesOf("Ada"), await titlesOf("Bob")],
      [
        ["{{ns:3000}}:Merger", "Outing"],
        ["Project:New links", "Outing"],
      ],
    );

    forgetSessions();
    await succeed("Bob", "add_section", { title: "Outing", heading: "When", text: "At noon" });
    assert.equal((await succeed(CY, "get_page", { title: "Outing" })).author, "Bob");
  });

  await t.test("check and why log in too, and nothing shows a password", async () => {
    const check = await server.cli("check", "--subject", BOB_ID);
    const why = await server.cli("why", "--subject", BOB_ID);
    assert.match(check.stdout, /turns a stranger away.*knows "4".*belong together.*would get.*Outing/s);
    assert.doesNotMatch(why.stdout, /no longer accepts|cannot/);
    for (const token of Object.values(wiki.tokens))
      assert.ok(!(check.stdout + why.stdout + server.log()).includes(token.split(":")[1]));
  });

  await t.test("a bot password that was deleted must be linked again", async () => {
    inFile(path, `DELETE FROM bot_passwords WHERE bp_user = ${BOB_ID}`);
    assert.match(
      await refusal("Bob", "add_section", { title: "Picnic", heading: "?", text: "?" }),
      /link their account/,
    );
  });

  await t.test("with another wiki's database, check fails and nothing is confirmed", async () => {
    const other = join(folder, "other.sqlite");
    inFile(path, `VACUUM INTO '${other}'`);
    inFile(
      other,
      "UPDATE revision SET rev_timestamp = '20200101000000'; UPDATE user SET user_name = user_name || '2'",
    );
    writeConfig(folder, { ...config, source: { ...config.source, path: other } });
    await assertConfirmsNothing(folder, ADA_ID, /title/);
  });

  await t.test(
    "a draft from the same tables finds the titles and times, which the wiki keeps as bytes",
    async () => {
      const cwd = tempFolder();
      await runCli(["init", "--from", path, "--tables", "page"], { cwd });
      const draft = readFileSync(join(cwd, "config.json"), "utf8");
      assert.match(draft, /user_registration` AS TEXT\) AS since/);
      writeConfig(cwd, { ...parse(draft), publicUrl: server.url });
      assert.match((await runCli(["check"], { cwd })).stdout, /"title":"Outing"/);
    },
  );
}
