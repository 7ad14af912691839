import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "../support/apps/app-process.ts";
import { ADMIN, startGitea, withoutGitea } from "../support/apps/gitea.ts";
import { actIn, buildWorld } from "../support/apps/gitea-world.ts";
import { assertAgreement, serveByHook, servePreset } from "../support/apps/preset.ts";

test("each person gets what Gitea's API lets them read", { skip: withoutGitea }, async (t) => {
  const gitea = await startGitea();
  t.after(gitea.stop);
  const { users, repos, teams } = await buildWorld(gitea);
  const admin = (...call) => gitea.api(ADMIN, ...call);
  const paths = new Map(Object.values(repos).map((repo) => [repo.id, `/repos/${repo.full_name}`]));
  const pathOf = (owner) => paths.get(repos[owner].id);
  async function change(owner, method, suffix, body) {
    paths.set(repos[owner].id, `/repos/${(await admin(method, pathOf(owner) + suffix, body)).full_name}`);
  }
  const edit = (owner, fields) => change(owner, "PATCH", "", fields);
  const owners = Object.keys(repos).filter((owner) => owner !== "fork");

  const everybody = Object.keys(users);
  const tokens = await gitea.tokensFor(everybody);
  const [wakeline, byHook] = [
    await servePreset(t, { ...gitea, tokens }),
    await serveByHook(t, gitea, tokens),
  ];
  const records = (await Promise.all(Object.values(repos).map((repo) => actIn(gitea, repo)))).flat();

  const fromWakeline = (name, server = wakeline) =>
    server.linesOf(name, (data) => `${data.repositoryId} ${data.commentId ?? data.releaseId ?? data.number}`);
  const couldSee = new Map();
  async function fromGitea(name) {
    const lines = [];
    for (const record of records)
      if (await gitea.read(name, paths.get(record.repoId) + record.path)) lines.push(...record.lines);
    // Access that is gained later brings no history.
    if (!couldSee.has(name)) couldSee.set(name, lines);
    return lines.filter((line) => couldSee.get(name).includes(line));
  }
  // No hook tells of a review's comments.
  const ofReviews = records.flatMap(({ path, lines }) => (path.includes("/reviews/") ? lines : []));
  async function agreeOn(names, namesByHook = names) {
    const shown = await assertAgreement(names, fromWakeline, fromGitea);
    const hooked = async (name) => shown[name].filter((line) => !ofReviews.includes(line));
    await assertAgreement(namesByHook, (name) => fromWakeline(name, byHook), hooked);
  }

  const total = records.flatMap(({ lines }) => lines).length;
  await eventually(async () => (await fromWakeline(ADMIN)).length >= total, "every event is recorded");
  await eventually(
    async () => (await fromWakeline(ADMIN, byHook)).length >= total - ofReviews.length,
    "every hook has come",
  );

  await t.test("in public repositories", () =>
    agreeOn(everybody, ["stranger", "restricted", "blocked", "private-owner"]),
  );

  await t.test("in private repositories", async () => {
    for (const owner of owners) await edit(owner, { private: true });
    await agreeOn(everybody);
  });

  await t.test("with some units open to everyone, turned off or external, and after moves", async () => {
    const [everyone, anonymous] = ["everyone-read", "anonymous-read"];
    const open = (owner, units) => {
      const fields = Object.entries(units).map(([unit, access]) => [`repo-unit-access-${unit}`, access]);
      return gitea.submit(ADMIN, `/${owner}/app/settings/public_access`, Object.fromEntries(fields));
    };
    await open("public-org", { 3: everyone, 4: anonymous });
    await open("private-org", { 1: anonymous, 2: everyone, 3: anonymous });
    await open("private-owner", { 2: anonymous });

    const tracker = { external_tracker_url: "https://tracker.example/" };
    await edit("public-org", { has_issues: true, external_tracker: tracker });
    await edit("public-owner", { has_pull_requests: false, has_releases: false, archived: true });
    await edit("limited-org", { has_code: false, name: "from-org" });
    await change("limited-org", "POST", "/transfer", { new_owner: "limited-owner" });
    await edit("limited-owner", { name: "from-person" });
    await change("limited-owner", "POST", "/transfer", { new_owner: "limited-org" });

    await admin("DELETE", `/teams/${teams["private-org"].issues}/members/on-issues`);
    await admin("DELETE", `/teams/${teams["public-org"].admins}`);
    await admin("DELETE", `${pathOf("private-owner")}/collaborators/repo-admin`);
    await gitea.api("public-owner", "PUT", "/user/blocks/reader");
    await agreeOn([
      "stranger",
      "restricted",
      "reader",
      "repo-admin",
      "on-issues",
      "on-admins",
      "limited-owner",
    ]);
  });

  await t.test(
    "an account that is inactive, prohibited or due to change its password gets nothing",
    async () => {
      const edits = {
        reader: { active: false },
        "on-issues": { prohibit_login: true },
        "on-pulls": { must_change_password: true },
      };
      for (const [name, fields] of Object.entries(edits)) {
        await admin("PATCH", `/admin/users/${name}`, { login_name: name, ...fields });
        await assert.rejects(fromWakeline(name), /no longer a member/);
        await assert.rejects(fromWakeline(name, byHook), /link/i);
      }
    },
  );

  await t.test(
    "with settings of app.ini that bear on access, of which Wakeline is told nothing",
    async () => {
      const enrolled = ["stranger", "restricted", "on-all-repos"];
      for (const name of enrolled) await gitea.enrolTwoFactor(name);
      await gitea.restart(`
[service]
REQUIRE_SIGNIN_VIEW = true
[security]
TWO_FACTOR_AUTH = enforced
[repository]
FORCE_PRIVATE = true
DISABLED_REPO_UNITS = repo.pulls`);
      await agreeOn([...enrolled, "org-owner"]);
    },
  );
});
