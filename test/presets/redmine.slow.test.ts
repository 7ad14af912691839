import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { eventually } from "../support/apps/app-process.ts";
import {
  assertAgreement,
  assertConfirmsNothing,
  complaints,
  servePreset,
  untilAskedAgain,
} from "../support/apps/preset.ts";
import { startRecipe } from "../support/apps/recipe.ts";
import { startRedmine, withoutRedmine } from "../support/apps/redmine.ts";
import { assertUpgrade } from "../support/apps/upgrade.ts";
import { eachDatabase } from "../support/databases.ts";
import { writeConfig } from "../support/server.ts";

// Ids in Redmine's default data.
const [BUG, FEATURE] = [1, 2];
const [IN_PROGRESS, RESOLVED, CLOSED, REJECTED] = [2, 3, 5, 6];

eachDatabase(({ type, create }) => {
  test("the Redmine preset, beside a real Redmine", { skip: withoutRedmine }, async (t) => {
    const db = await create(t, "SELECT 1");
    const redmine = await startRedmine(t, db);
    const { ids } = redmine;
    const open = async (user, fields) =>
      (await redmine.api(user, "POST", "/issues.json", { issue: { project_id: "private", ...fields } })).issue
        .id;
    const edit = (user, id, issue) => redmine.api(user, "PUT", `/issues/${id}.json`, { issue });
    await open("manager", { subject: "From before Wakeline", assigned_to_id: ids.developer });
    const wakeline = await servePreset(t, { address: db.address, ...redmine });
    const { waitFor, readDetail, succeed, refusal } = wakeline;

    const issueId = await open("reporter", {
      subject: "It crashes on “save” 🔥",
      description: "Every time.",
    });
    const about = {
      issueId,
      projectId: 2,
      project: "private",
      tracker: "Bug",
      title: "It crashes on “save” 🔥",
    };
    const link = { url: `${redmine.url}/issues/${issueId}`, tool: "get_issue" };

    await t.test("each event says what happened, and its tool reads the rest", async () => {
      const created = await waitFor("developer", "issue.created", 1);
      const fields = { status: "New", priority: "Normal", author: "Reporter Tester" };
      assert.deepEqual(created, [{ ...about, ...fields, ...link }]);
      assert.equal((await readDetail("developer", created[0])).description, "Every time.");

      await edit("manager", issueId, { status_id: CLOSED, assigned_to_id: ids.developer });
      await edit("manager", issueId, { status_id: IN_PROGRESS, notes: "Not yet", private_notes: true });
      const change = { ...about, changedBy: "Manager Tester", ...link };
      assert.deepEqual(await waitFor("developer", "issue.status_changed", 2), [
        { ...change, previousStatus: "New", status: "Closed", isClosed: true },
        { ...change, previousStatus: "Closed", status: "In Progress", isClosed: false },
      ]);
      assert.deepEqual(await waitFor("developer", "issue.assigned", 1), [
        {
          ...about,
          assigneeId: ids.developer,
          assignee: "Developer Tester",
          assignedBy: "Manager Tester",
          ...link,
        },
      ]);
      const [note] = await waitFor("developer", "issue.noted", 1);
      const { noteId } = note;
      const url = `${link.url}#change-${noteId}`;
      assert.deepEqual(note, {
        noteId,
        ...about,
        isPrivate: true,
        author: "Manager Tester",
        url,
        tool: "get_note",
      });
      assert.equal((await readDetail("developer", note)).notes, "Not yet");
      await refusal("reporter", "get_note", { issueId, noteId });
      assert.deepEqual(await wakeline.replay("manager", "issue.status_changed", { skipOwn: true }), []);
    });

    await t.test(
      "an assignment arrives once: at creation, to a group, and when it was soon undone",
      async () => {
        const id = await open("manager", { subject: "Passed around", assigned_to_id: ids.group });
        await waitFor("in_group", "issue.assigned", 1);
        for (const assigned_to_id of [ids.manager, "", ids.in_group])
          await edit("manager", id, { assigned_to_id });
        const names = async (user, count) =>
          (await waitFor(user, "issue.assigned", count)).map((one) => one.assignee);
        assert.deepEqual(await names("in_group", 2), ["Support", "In group Tester"]);
        assert.deepEqual(await names("manager", 1), ["Manager Tester"]);
        assert.deepEqual(await names("admin", 0), []);
      },
    );

    await t.test(
      "check finds nothing amiss, and names an API that is off and a column that is gone",
      async () => {
        assert.deepEqual(await complaints(wakeline.folder, "--subject", String(ids.admin)), []);
        if (type !== "postgres") return;
        const setApi = (value) =>
          db.exec(`UPDATE settings SET value = '${value}', updated_on = (SELECT max(updated_on) FROM settings) + '1 hour'
          WHERE name = 'rest_api_enabled'`);
        await setApi(0);
        await db.exec("ALTER TABLE issue_statuses RENAME is_closed TO closed");
        const [column, api] = await complaints(wakeline.folder);
        await setApi(1);
        await db.exec("ALTER TABLE issue_statuses RENAME closed TO is_closed");
        assert.match(column, /^problem: There is no column issue_statuses\.is_closed\..*upgrade Wakeline/);
        assert.match(api, /^problem: Redmine's REST API is off.*Enable REST web service/);
      },
    );

    // Redmine decides these, and does so alike on every database.
    if (type === "postgres") await testAccessAndActing();

    await t.test(
      "attention is asked of the person who is meant: by a mention, an assignment or a watched note",
      async () => {
        const watch = (user_id) => redmine.api("admin", "POST", `/issues/${id}/watchers.json`, { user_id });
        const description = "The ` key is stuck.\n\nSee, @Developer, and `keys`.";
        const id = await open("manager", { subject: "For me", description });
        const decoys = [
          "Mail me@developer.example",
          "<pre>\n@developer\n</pre>",
          "> @developer said",
          "@developers",
          "`@developer`",
        ];
        await edit("manager", id, { notes: decoys.join("\n\n") });
        await edit("manager", id, { notes: "Again (@developer)", assigned_to_id: ids.developer });
        const requests = async (user, count) => {
          const all = await waitFor(user, "attention.requested", count, { issueId: id });
          const textOf = async (data) =>
            `${data.reason}: ${(await readDetail(user, data)).note?.notes ?? ""}`;
          return (await Promise.all(all.map(textOf))).sort();
        };
        assert.deepEqual(await requests("developer", 3), [
          "assigned: ",
          "mentioned: ",
          "mentioned: Again (@developer)",
        ]);

        assert.deepEqual(await requests("reporter", 0), []);
        await watch(ids.reporter);
        await edit("reporter", id, { notes: "My own" });
        await edit("manager", id, { notes: "Not for @reporter", private_notes: true });
        await edit("manager", id, { notes: "For watchers" });
        assert.deepEqual(await requests("reporter", 1), ["watched: For watchers"]);
      },
    );

    await t.test("an open issue is overdue once for each due date that has passed", async () => {
      const due = (subject, due_date) => open("manager", { subject, start_date: "", due_date });
      await due("Later", "2099-01-01");
      const [closed, late] = [await due("Closed", "2099-01-01"), await due("Late", "2020-01-01")];
      await edit("manager", closed, { status_id: CLOSED, due_date: "2020-01-01" });
      const overdue = async (dueOn) => {
        const seen = async () =>
          (await wakeline.replay("manager", "issue.overdue")).filter((one) => one.issueId >= closed - 1);
        await eventually(async () => (await seen()).some((one) => one.dueOn === dueOn));
        return (await seen()).map((one) => [one.title, one.dueOn]);
      };
      assert.deepEqual(await overdue("2020-01-01"), [["Late", "2020-01-01"]]);
      await edit("manager", late, { due_date: "2020-02-02" });
      await untilAskedAgain();
      assert.deepEqual(await overdue("2020-02-02"), [["Late", "2020-02-02"]]);
    });

    await t.test("the upgrade loses, repeats and invents no event", async (t) => {
      await wakeline.server.stop();
      async function round(subject) {
        const id = await open("reporter", { subject });
        await edit("manager", id, { status_id: RESOLVED, assigned_to_id: ids.manager, notes: "A note" });
        await open("manager", { subject, assigned_to_id: ids.manager });
        const names = ["created", "created", "status_changed", "assigned", "assigned", "noted"];
        return names.map((name) => `issue.${name} ${subject}`);
      }
      async function between() {
        await edit("manager", 1, { assigned_to_id: ids.manager });
        return [...(await round("between")), "issue.assigned From before Wakeline"];
      }
      const steps = [() => round("before"), between, () => round("after")];
      await assertUpgrade(t, {
        config: wakeline.config,
        token: redmine.tokens.manager,
        steps,
      });
    });

    if (type === "sqlite")
      await t.test("with another Redmine's database, check fails and nothing is confirmed", async () => {
        const path = join(wakeline.folder, "other.db");
        await db.exec(`VACUUM INTO '${path}'`);
        const other = new Database(path);
        for (const table of ["issues", "projects"])
          other.exec(`UPDATE ${table} SET created_on = datetime(substr(created_on, 1, 19), '-1 second')`);
        other.close();
        writeConfig(wakeline.folder, { ...wakeline.config, source: { ...wakeline.config.source, path } });
        await assertConfirmsNothing(wakeline.folder, ids.admin, /title/);
        writeConfig(wakeline.folder, wakeline.config);
      });

    await t.test("with thousands of issues, every event stays on its indexes", async () => {
      const copy = (table, columns, values = columns) =>
        db.exec(`INSERT INTO ${table} (${columns}) SELECT ${values} FROM ${table}`);
      const ofIssue =
        "tracker_id, project_id, subject, description, status_id, assigned_to_id, priority_id, author_id, created_on";
      for (let round = 0; round < 8; round++) await copy("issues", ofIssue);
      const ofJournal = "journalized_type, user_id, notes, created_on";
      await db.exec(
        `INSERT INTO journals (journalized_id, ${ofJournal}) SELECT id, 'Issue', author_id, 'A note', created_on FROM issues`,
      );
      await db.exec(`INSERT INTO journal_details (journal_id, property, prop_key, old_value, value)
        SELECT id, 'attr', 'assigned_to_id', '${ids.manager}', '${ids.developer}' FROM journals WHERE id > 100`);
      await db.exec(type === "mysql" ? "ANALYZE TABLE issues, journals, journal_details" : "ANALYZE");
      assert.deepEqual(
        (await complaints(wakeline.folder)).filter((line) => /index/.test(line)),
        [],
      );
    });

    async function testAccessAndActing() {
      await t.test("each person gets what Redmine's API shows them", async () => {
        for (const project_id of ["public", "private"]) {
          for (const [author, fields] of [
            ["manager", { tracker_id: BUG, assigned_to_id: ids.bugs_only }],
            ["manager", { tracker_id: FEATURE, start_date: "", due_date: "2020-01-01" }],
            ["manager", { is_private: true }],
            ["manager", { is_private: true, assigned_to_id: ids.group }],
            ["own_issues", {}],
          ]) {
            const id = await open(author, { project_id, subject: "An issue", ...fields });
            await edit("manager", id, { status_id: RESOLVED, notes: "For @outsider and @bugs_only" });
            await edit("manager", id, { notes: "For @reporter and @developer", private_notes: true });
          }
        }
        const issues = Array.from({ length: 12 }, (_, at) => issueId + at);
        async function fromRedmine(name) {
          const own = [ids[name], name === "in_group" && ids.group];
          const lines = [];
          for (const id of issues) {
            const { issue } = (await redmine.read(name, `/issues/${id}.json?include=journals`)) ?? {};
            if (!issue) continue;
            const changesOf = (field) =>
              issue.journals.flatMap(({ details }) => details.filter((one) => one.name === field));
            const handovers = changesOf("assigned_to_id");
            const first = handovers[0] ? handovers[0].old_value : issue.assigned_to?.id;
            const assignees = [first, ...handovers.map((one) => one.new_value)].map(Number);
            lines.push(
              `issue.created ${id}`,
              ...changesOf("status_id").map(() => `issue.status_changed ${id}`),
              ...assignees
                .filter((one) => own.includes(one))
                .flatMap(() => [`issue.assigned ${id}`, `attention.requested ${id}`]),
              ...issue.journals
                .filter(({ notes }) => notes?.split(" ").includes(`@${name}`))
                .map((note) => `attention.requested ${note.id}`),
              ...(issue.due_date ? [`issue.overdue ${id}`] : []),
              ...issue.journals.filter(({ notes }) => notes).map((note) => `issue.noted ${note.id}`),
            );
          }
          return lines;
        }
        const fromWakeline = (name) => wakeline.linesOf(name, (data) => data.noteId ?? data.issueId);
        const total = (await fromRedmine("admin")).length;
        await eventually(
          async () => (await fromWakeline("admin")).length >= total,
          "every event is recorded",
        );
        await waitFor("in_group", "issue.assigned", 4);
        const requests = (await fromRedmine("developer")).filter((line) => line.startsWith("attention"));
        await waitFor("developer", "attention.requested", requests.length);
        await assertAgreement(Object.keys(redmine.tokens), fromWakeline, fromRedmine);

        await redmine.api("admin", "PUT", "/projects/public.json", { project: { is_public: false } });
        await redmine.api("admin", "DELETE", `/groups/${ids.group}/users/${ids.in_group}.json`);
        await edit("manager", issues[2], { is_private: true });
        await assertAgreement(["outsider", "in_group", "reporter"], fromWakeline, fromRedmine);

        await redmine.api("admin", "PUT", `/users/${ids.locked}.json`, { user: { status: 3 } });
        await assert.rejects(fromWakeline("locked"), /no longer a member/);
      });

      await t.test("an agent acts as its person, and is told when Redmine does not let it", async () => {
        const text = 'A "quoted" {issueId}\nand a second line';
        const { noteId } = await succeed("reporter", "add_note", { issueId, text });
        const { notes, user } = await succeed("manager", "get_note", { issueId, noteId });
        assert.deepEqual([notes, user.id], [text, ids.reporter]);
        assert.equal(
          (await succeed("developer", "set_status", { issueId, statusId: RESOLVED })).status,
          "Resolved",
        );
        const toManager = { issueId, assigneeId: ids.manager };
        assert.equal((await succeed("developer", "assign_issue", toManager)).assignee, "Manager Tester");

        const before = await succeed("admin", "get_issue", { issueId });
        assert.match(await refusal("outsider", "add_note", { issueId, text }), /403/);
        assert.match(await refusal("bugs_only", "add_note", { issueId, text }), /403/);
        // Redmine answers these two with 204.
        await refusal("developer", "set_status", { issueId, statusId: REJECTED });
        await refusal("reporter", "assign_issue", { issueId, assigneeId: ids.developer });
        const after = await succeed("admin", "get_issue", { issueId });
        assert.deepEqual(
          [after.status, after.assigned_to, after.journals],
          [before.status, before.assigned_to, before.journals],
        );
      });

      await t.test("an agent searches, finds the ids that it needs, and creates an issue", async () => {
        const project = "private";
        const named = async (tool, name, input = { project }) =>
          Object.values(await succeed("developer", tool, input))[0].find((one) => one.name === name);
        const { trackerId } = await named("list_trackers", "Feature");
        const { assigneeId } = await named("list_members", "Support");
        assert.equal((await named("list_statuses", "Resolved", {})).statusId, RESOLVED);
        const issue = { project, title: "Marmalade", text: "Bitter", trackerId, assigneeId };
        const { issueId: id, ...made } = await succeed("developer", "create_issue", issue);
        assert.deepEqual(made, { tracker: "Feature", status: "New", assignee: "Support", dueOn: null });
        assert.match(
          await refusal("developer", "create_issue", { ...issue, assigneeId: 999 }),
          /Assignee is invalid/,
        );
        assert.match(await refusal("outsider", "create_issue", issue), /403/);

        const found = async (user, input = {}) =>
          (await succeed(user, "search_issues", { query: "bitter", ...input })).issues.map(
            (one) => one.issueId,
          );
        assert.deepEqual([await found("reporter"), await found("outsider")], [[id], []]);
        assert.deepEqual(await found("admin", { project: "public" }), []);
        await edit("manager", id, { status_id: CLOSED });
        assert.deepEqual(
          [await found("admin", { onlyOpen: true }), await found("admin", { onlyOpen: false })],
          [[], [id]],
        );
      });

      await t.test("the manual's recipe notes similar issues for whoever is assigned", async (t) => {
        await startRecipe(t, wakeline, ids.developer);
        const subject = `It's "jammed" at C:\\tray`;
        const first = await open("reporter", { subject: `${subject} again`.replaceAll('"', "") });
        const id = await open("manager", { subject, assigned_to_id: ids.developer });
        const notes = async () =>
          (await redmine.read("admin", `/issues/${id}.json?include=journals`)).issue.journals;
        const note = await eventually(async () => (await notes())[0]);
        assert.deepEqual([note.notes, note.user.id], [`See also #${first}`, ids.developer]);
      });
    }
  });
});
