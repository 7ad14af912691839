import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/apps/app-process.ts";
import {
  assertAgreement,
  assertConfirmsNothing,
  complaints,
  moveTo,
  servePreset,
} from "../support/apps/preset.ts";
import { startRecipe } from "../support/apps/recipe.ts";
import { assertUpgrade } from "../support/apps/upgrade.ts";
import { startWordPress, withoutWordPress } from "../support/apps/wordpress.ts";
import { eachDatabase } from "../support/databases.ts";
import { runCli, writeConfig } from "../support/server.ts";

const ROLES = {
  admin: "administrator",
  editor: "editor",
  author: "author",
  other_author: "author",
  contributor: "contributor",
  other_contributor: "contributor",
  subscriber: "subscriber",
  no_role: "",
};

/** The post that WordPress is installed with. */
const HELLO = 1;

eachDatabase(
  ({ create }) => {
    test("the WordPress preset, beside a real WordPress", { skip: withoutWordPress }, async (t) => {
      const db = await create(t, "SELECT 1");
      const site = await startWordPress(t, db, { tablePrefix: "my_blog_", roles: ROLES });
      const wakeline = await servePreset(t, { address: db.address, ...site });
      const byLists = await servePreset(t, {
        ...site,
        preset: "wordpress",
        variables: { WORDPRESS_READER: site.tokens.admin },
        settings: { sweepSeconds: 1 },
      });
      const { waitFor, replay, readDetail, succeed, refusal } = wakeline;
      const made = { posts: [], comments: [] };
      async function write(user, fields, path = "/posts") {
        const { id } = await site.api(user, "POST", path, { title: "A post", ...fields });
        made.posts.push(`${path}/${id}`);
        return id;
      }
      const setStatus = (user, id, status) => site.api(user, "POST", `/posts/${id}`, { status });
      async function comment(user, post, fields = {}) {
        const content = `Comment ${made.comments.length}`;
        const { id } = await site.api(user, "POST", "/comments", { post, content, ...fields });
        made.comments.push(id);
        return id;
      }

      await t.test("a submitted post wakes an editor, whose agent publishes it", async () => {
        const postId = await write("contributor", {
          title: "Tea 🍵",
          content: "Is good.",
          status: "pending",
        });
        const about = { postId, type: "post", title: "Tea 🍵", tool: "get_post" };
        // WordPress does not show an editor the name of someone who has published nothing.
        const submitted = await waitFor("editor", "post.submitted", 1);
        assert.deepEqual(submitted, [
          { ...about, url: `${site.url}/wp-admin/post.php?post=${postId}&action=edit` },
        ]);
        assert.equal((await readDetail("editor", submitted[0])).content, "<p>Is good.</p>\n");
        await refusal("author", "get_post", { postId });

        assert.match(await refusal("contributor", "publish_post", { postId }), /not allowed to publish/);
        assert.equal((await succeed("editor", "publish_post", { postId })).status, "publish");
        assert.deepEqual(await waitFor("subscriber", "post.published", 1), [
          {
            ...about,
            author: "contributor",
            change: "published",
            visibility: "public",
            url: `${site.url}/?p=${postId}`,
          },
        ]);
        assert.deepEqual(await replay("subscriber", "post.submitted"), []);
      });

      await t.test(
        "a post that is sent back and submitted again wakes again, and an edit does not",
        async () => {
          const postId = await write("contributor", { status: "pending", date: "2020-01-01T00:00:00" });
          await waitFor("editor", "post.submitted", 1);
          await site.api("contributor", "POST", `/posts/${postId}`, { title: "Edited" });
          await setStatus("editor", postId, "draft");
          // Once this one has arrived, the other has been seen to be away.
          const marker = await write("other_contributor", { status: "pending" });
          await waitFor("other_contributor", "post.submitted", 1);
          // WordPress's times are in seconds, and within the same one the post would return unchanged.
          await sleep(1000);
          await setStatus("contributor", postId, "pending");
          const all = await waitFor("editor", "post.submitted", 3);
          assert.deepEqual(
            all.map((one) => one.postId),
            [postId, marker, postId],
          );
        },
      );

      await t.test(
        "a post is published once: when its time comes, and again only if it goes public",
        async () => {
          const scheduled = await write("author", { status: "future", date: "2099-01-01T00:00:00" });
          const secret = await write("author", { status: "private" });
          const page = await write("editor", { status: "publish", content: "About us" }, "/pages");
          const seenBy = async (user, count) =>
            (await waitFor(user, "post.published", count + 1))
              .slice(1)
              .map((one) => `${one.postId} ${one.change}`);
          assert.deepEqual(await seenBy("author", 2), [`${secret} published`, `${page} published`]);
          const [, onPage] = await replay("subscriber", "post.published");
          assert.equal((await readDetail("subscriber", onPage)).content, "<p>About us</p>\n");

          await site.api("editor", "POST", `/pages/${page}`, { title: "Edited" });
          await site.php(`wp_publish_post(${scheduled});`);
          assert.equal((await seenBy("author", 3))[2], `${scheduled} published`);
          await setStatus("author", secret, "publish");
          assert.deepEqual((await seenBy("author", 4)).slice(3), [`${secret} made_public`]);
        },
      );

      await t.test("a held comment wakes a moderator, whose agent approves it and replies", async () => {
        const commentId = await comment("subscriber", HELLO, { content: "First!" });
        const about = {
          commentId,
          postId: HELLO,
          title: "Hello world!",
          author: "subscriber",
          tool: "get_comment",
        };
        const held = await waitFor("editor", "comment.held", 1);
        assert.deepEqual(held, [
          { ...about, url: `${site.url}/wp-admin/comment.php?action=editcomment&c=${commentId}` },
        ]);
        assert.equal((await readDetail("editor", held[0])).content, "<p>First!</p>\n");

        for (const user of ["subscriber", "author"])
          assert.match(await refusal(user, "moderate_comment", { commentId, status: "approved" }), /403/);
        assert.equal((await succeed("editor", "get_comment", { commentId })).status, "hold");
        await succeed("editor", "moderate_comment", { commentId, status: "approved" });
        assert.deepEqual(await waitFor("author", "comment.posted", 1), [
          { ...about, url: `${site.url}/?p=${HELLO}#comment-${commentId}` },
        ]);

        const reply = await succeed("editor", "reply_to_comment", {
          commentId,
          postId: HELLO,
          text: "Welcome",
        });
        made.comments.push(reply.commentId);
        const [, { parentId, author }] = await waitFor("subscriber", "comment.posted", 2);
        assert.deepEqual([parentId, author], [commentId, "editor"]);
        assert.equal((await replay("editor", "comment.posted", { skipOwn: true })).length, 1);

        for (const status of ["spam", "trash"]) {
          const unwanted = await comment("no_role", HELLO);
          assert.equal(
            (await succeed("editor", "moderate_comment", { commentId: unwanted, status })).status,
            status,
          );
        }
      });

      await t.test("moderating leaves the commenter's address and browser as they were", async () => {
        const fields = { status: "hold", author_ip: "203.0.113.7", author_user_agent: "Börje's browser" };
        const commentId = await comment("admin", HELLO, fields);
        await succeed("editor", "moderate_comment", { commentId, status: "spam" });
        const after = await site.api("admin", "GET", `/comments/${commentId}&context=edit`);
        assert.deepEqual({ ...after, ...fields, status: "spam" }, after);
      });

      await t.test("events have plain text, tell of a password, and leave out attachments", async () => {
        await site.api("admin", "POST", `/users/${site.ids.other_author}`, { name: "Kim & Lee" });
        const file = await site.php(
          "return wp_insert_attachment(['post_title' => 'A file', 'post_mime_type' => 'image/png', 'comment_status' => 'open']);",
        );
        await site.api("admin", "POST", "/comments", { post: file, content: "On a file" });
        const postId = await write("other_author", {
          status: "publish",
          title: "Salt & pepper",
          password: "x",
        });
        const [post] = await waitFor("subscriber", "post.published", 1, { author: "Kim & Lee" });
        assert.deepEqual(
          [post.title, post.author, post.visibility],
          ["Salt & pepper", "Kim & Lee", "password"],
        );
        assert.equal((await readDetail("subscriber", post)).title, "Salt & pepper");

        await comment("other_author", postId);
        const [{ title, author }] = await waitFor("admin", "comment.posted", 1, { postId });
        assert.deepEqual([title, author], ["Salt & pepper", "Kim & Lee"]);
        assert.deepEqual(await replay("admin", "comment.posted", { postId: file }), []);

        assert.match(await refusal("subscriber", "list_comments", { postId }), /403/);
        const { comments } = await succeed("subscriber", "list_comments", {});
        assert.ok(comments.length > 0 && comments.every((one) => one.postId !== postId));
      });

      await t.test("each person gets what WordPress's API shows them", async () => {
        const posts = [
          await write("author", { status: "publish" }),
          await write("author", { status: "private" }),
          await write("author", { status: "publish", password: "sesame" }),
          await write("other_author", { status: "private" }),
        ];
        for (const status of ["draft", "pending"]) await write("other_author", { status });
        for (const status of ["private", "pending"]) await write("editor", { status }, "/pages");
        for (const post of posts)
          for (const status of ["approved", "hold", "spam"]) await comment("admin", post, { status });
        await comment("other_contributor", posts[0]);

        const EVENTS = {
          pending: "post.submitted",
          publish: "post.published",
          private: "post.published",
          hold: "comment.held",
          approved: "comment.posted",
        };
        async function fromWordPress(name) {
          const lines = [];
          for (const path of [...made.posts, ...made.comments.map((id) => `/comments/${id}`)]) {
            const { id, status } = (await site.read(name, path)) ?? {};
            if (EVENTS[status]) lines.push(`${EVENTS[status]} ${id}`);
          }
          return lines;
        }
        // The tests above count the repeats.
        const linesFrom = (server) => async (name) => [
          ...new Set(await server.linesOf(name, (data) => data.commentId ?? data.postId)),
        ];
        async function agreeOn(names) {
          const shown = await assertAgreement(names, linesFrom(wakeline), fromWordPress);
          await assertAgreement(names, linesFrom(byLists), async (name) => shown[name]);
        }
        const total = (await fromWordPress("admin")).length;
        for (const server of [wakeline, byLists])
          await eventually(
            async () => (await linesFrom(server)("admin")).length >= total,
            "every event is recorded",
          );
        await agreeOn(Object.keys(ROLES));

        await setStatus("author", posts[0], "private");
        await site.api("admin", "POST", `/users/${site.ids.editor}`, { roles: ["subscriber"] });
        await agreeOn(["editor", "author", "other_contributor"]);
      });

      await t.test(
        "lists give the same events, and a config moves between them and the database",
        async () => {
          assert.deepEqual(await complaints(byLists.folder, "--subject", String(site.ids.admin)), []);
          const own = async (server, event, postId) =>
            (await server.replay("author", event)).filter((one) => one.postId === postId);
          const made = [];
          for (const source of [wakeline.config.source, byLists.config.source]) {
            writeConfig(byLists.folder, {
              ...byLists.config,
              sweepSeconds: 1,
              presetOptions: wakeline.config.presetOptions,
            });
            await moveTo(byLists, source);
            // A sweep of each type has then taken the new baseline.
            await eventually(
              () => byLists.server.log().split("baseline recorded").length > 4 * (made.length + 2),
            );
            const postId = await write("author", { status: "publish", title: "Fish & chips" });
            await comment("admin", postId);
            made.push(postId);
            for (const event of ["post.published", "comment.posted"])
              for (const server of [byLists, wakeline])
                await eventually(async () => (await own(server, event, postId)).length > 0);
          }
          for (const postId of made)
            for (const event of ["post.published", "comment.posted"]) {
              const [listed, queried] = [
                await own(byLists, event, postId),
                await own(wakeline, event, postId),
              ];
              // No answer holds a visibility, so it is left out where WordPress is asked late.
              if (!listed[0].visibility) delete queried[0].visibility;
              assert.deepEqual(listed, queried);
            }
          await byLists.server.stop();
        },
      );

      await t.test("a plugin that makes WordPress refuse with status 200 gives nothing away", async () => {
        site.configure({ prints: "\uFEFF" });
        const secret = await write("author", { status: "private", title: "SECRET" });
        const open = await write("author", { status: "publish" });
        const asked = await fetch(`${site.url}/?rest_route=/wp/v2/posts/${secret}`);
        assert.deepEqual([asked.status, (await asked.json()).code], [200, "rest_forbidden"]);
        const idsOf = async (user) => (await replay(user, "post.published")).map((one) => one.postId);
        for (const user of ["author", "subscriber"])
          await eventually(async () => (await idsOf(user)).includes(open));
        assert.deepEqual(
          [(await idsOf("author")).includes(secret), (await idsOf("subscriber")).includes(secret)],
          [true, false],
        );
        site.configure();
      });

      await t.test(
        "an agent searches, pages through comments and writes a draft, as its person",
        async () => {
          const draft = { title: "Fish & <chips>", text: "<p>Marmalade</p>" };
          const { postId } = await succeed("contributor", "create_draft", draft);
          const { status, title, authorId } = await succeed("admin", "get_post", { postId });
          assert.deepEqual([status, title, authorId], ["draft", draft.title, site.ids.contributor]);
          assert.match(await refusal("subscriber", "create_draft", draft), /not allowed to create/);
          const found = async (user) =>
            (await succeed(user, "search_posts", { query: "marmalade", status: "draft" })).posts.map(
              (one) => one.title,
            );
          assert.deepEqual([await found("admin"), await found("other_contributor")], [[draft.title], []]);

          await site.php(
            `for ($n = 0; $n < 21; $n++) wp_insert_comment(['comment_post_ID' => ${postId}, 'comment_content' => "No. $n"]);`,
          );
          const first = await succeed("admin", "list_comments", { postId, status: "approved" });
          const { comments, nextPage } = await succeed("admin", "list_comments", {
            postId,
            page: first.nextPage,
          });
          assert.deepEqual([first.comments.length, comments.length, nextPage], [20, 1, undefined]);
          assert.match(await refusal("subscriber", "list_comments", { postId }), /403/);
        },
      );

      await t.test("the manual's moderator marks a link as spam, and leaves the rest", async (t) => {
        await startRecipe(t, wakeline, site.ids.admin);
        const plain = await comment("admin", HELLO, { status: "hold" });
        const link = await comment("admin", HELLO, { status: "hold", content: "See https://pills.example" });
        const statusOf = async (id) => (await site.read("admin", `/comments/${id}`)).status;
        await eventually(async () => (await statusOf(link)) === "spam");
        assert.equal(await statusOf(plain), "hold");
      });

      await t.test("the upgrade loses, repeats and invents no event", async (t) => {
        async function round(title) {
          await write("contributor", { title, status: "pending" });
          const postId = await write("author", { title, status: "publish", password: "x" });
          for (const status of ["approved", "hold"]) await comment("admin", postId, { status });
          return ["post.submitted", "post.published", "comment.posted", "comment.held"].map(
            (name) => `${name} ${title}`,
          );
        }
        const secret = await write("author", { title: "opened", status: "private" });
        async function between() {
          await setStatus("author", secret, "publish");
          return [...(await round("between")), "post.published opened"];
        }
        const steps = [() => round("before"), between, () => round("after")];
        await wakeline.server.stop();
        await assertUpgrade(t, {
          config: wakeline.config,
          token: site.tokens.admin,
          steps,
        });
      });

      await t.test("check says what keeps WordPress from working, and how to mend it", async () => {
        const { folder, config } = wakeline;
        assert.deepEqual(await complaints(folder, "--subject", String(site.ids.admin)), []);
        site.configure({ environment: "production" });
        assert.match((await complaints(folder))[0], /^problem: Application passwords are off.*HTTPS/);
        site.configure();
        writeConfig(folder, { ...config, presetOptions: undefined });
        assert.match(
          (await complaints(folder))[0],
          /^problem: There is no wp_users.*tablePrefix to "my_blog_"/,
        );
      });

      await t.test("a network's site is found by its address, and answers for no other site", async (t) => {
        const team = await site.addSite("/team", { subscriber: "editor" });
        const tokens = { subscriber: site.tokens.subscriber, author: site.tokens.author };
        const own = await servePreset(t, { address: db.address, url: team.url, tokens });
        assert.deepEqual(own.config.presetOptions, {
          tablePrefix: "my_blog_2_",
          sharedTablePrefix: "my_blog_",
        });
        await db.exec(
          "ALTER TABLE my_blog_posts AUTO_INCREMENT = 500; ALTER TABLE my_blog_2_posts AUTO_INCREMENT = 500",
        );
        await site.api("author", "POST", "/posts", { title: "SECRET", status: "private" });
        await team.api("subscriber", "POST", "/posts", { title: "The team's", status: "private" });
        await team.api("subscriber", "POST", "/posts", { title: "For all", status: "publish" });
        const titles = async (name, count) =>
          (await own.waitFor(name, "post.published", count)).map(({ title }) => title);
        assert.deepEqual(await titles("subscriber", 2), ["The team's", "For all"]);
        assert.deepEqual(await titles("author", 1), ["For all"]);
        assert.deepEqual(await complaints(own.folder), []);

        await own.server.stop();
        writeConfig(own.folder, { ...own.config, presetOptions: { tablePrefix: "my_blog_" } });
        await assertConfirmsNothing(own.folder, site.ids.subscriber, /SECRET/);
        assert.match(
          (await complaints(own.folder))[0],
          /^problem: These are another site's.*"my_blog_2_" with .*sharedTablePrefix "my_blog_"/,
        );

        const init = (...flags) => runCli(["init", "--from", db.address.url, ...flags]);
        assert.equal((await init("--table-prefix", "my_blog_2_")).code, 0);
        assert.match(
          (await init("--table-prefix", "my_blog_", "--url", team.url)).stderr,
          /under my_blog_2_/,
        );
      });

      await t.test("init asks which of two sites in one database is meant", async () => {
        for (const table of ["users", "posts", "comments"])
          await db.exec(`CREATE TABLE wp_${table} LIKE my_blog_${table}`);
        const init = (...flags) => runCli(["init", "--from", db.address.url, ...flags]);
        assert.match((await init()).stderr, /under .*my_blog_ and wp_\. Choose with --table-prefix/);
        assert.equal((await init("--table-prefix", "wp_")).code, 0);
      });
    });
  },
  ["mysql"],
);
