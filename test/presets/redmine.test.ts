import assert from "node:assert/strict";
import { test } from "node:test";
import { assertAgreement, complaints, servePreset } from "../support/apps/preset.ts";
import { startRedmine, withoutRedmine } from "../support/apps/redmine.ts";
import { eachDatabase } from "../support/databases.ts";
import { until } from "../support/wait.ts";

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
      await edit("manager", issueId, { status_id: CLOSED, assigned_to_id: ids.developer });
      await edit("manager", issueId, { status_id: IN_PROGRESS, notes: "Not yet", private_notes: true });

      const created = await waitFor("developer", "issue.created", 1);
      const fields = { status: "In Progress", priority: "Normal", author: "Reporter Tester" };
      assert.deepEqual(created, [{ ...about, ...fields, ...link, status: created[0].status }]);
      assert.equal((await readDetail("developer", created[0])).description, "Every time.");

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

    // Redmine decides the rest, and does so alike on every database.
    if (type !== "postgres") return;

    await t.test("each person gets what Redmine's API shows them", async () => {
      for (const project_id of ["public", "private"]) {
        for (const [author, fields] of [
          ["manager", { tracker_id: BUG, assigned_to_id: ids.bugs_only }],
          ["manager", { tracker_id: FEATURE }],
          ["manager", { is_private: true }],
          ["manager", { is_private: true, assigned_to_id: ids.group }],
          ["own_issues", {}],
        ]) {
          const id = await open(author, { project_id, subject: "An issue", ...fields });
          await edit("manager", id, { status_id: RESOLVED, notes: "For all" });
          await edit("manager", id, { notes: "For some", private_notes: true });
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
            ...assignees.filter((one) => own.includes(one)).map(() => `issue.assigned ${id}`),
            ...issue.journals.filter(({ notes }) => notes).map((note) => `issue.noted ${note.id}`),
          );
        }
        return lines;
      }
      const fromWakeline = (name) => wakeline.linesOf(name, (data) => data.noteId ?? data.issueId);
      const total = (await fromRedmine("admin")).length;
      await until(async () => (await fromWakeline("admin")).length >= total, "every event is recorded");
      await waitFor("in_group", "issue.assigned", 4);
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
  });
});
