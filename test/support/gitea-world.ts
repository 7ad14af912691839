import { ADMIN } from "./gitea.ts";

const PEOPLE = {
  "public-owner": {},
  "limited-owner": { visibility: "limited" },
  "private-owner": { visibility: "private" },
  "org-owner": {},
  stranger: {},
  blocked: {},
  reader: {},
  "repo-admin": {},
  restricted: { restricted: true },
  "restricted-reader": { restricted: true },
  "restricted-on-issues": { restricted: true },
  "restricted-no-repos": { restricted: true },
  "on-admins": {},
  "on-all-repos": {},
  "on-issues": {},
  "on-pulls": {},
  "on-pulls-and-code": {},
  "on-releases": {},
  "on-wiki": {},
  "on-wiki-and-reader": {},
  "on-no-repos": {},
  inactive: {},
  prohibited: {},
  "new-password-due": { must_change_password: true },
};

const COLLABORATORS = {
  reader: "read",
  "restricted-reader": "read",
  "on-wiki-and-reader": "read",
  bot: "write",
  inactive: "write",
  prohibited: "write",
  "repo-admin": "admin",
};

const TEAMS = {
  admins: { permission: "admin", members: ["on-admins"] },
  "all-repos": {
    all: true,
    units: { code: "read", issues: "read", pulls: "read" },
    members: ["on-all-repos"],
  },
  issues: { units: { issues: "write", pulls: "none" }, members: ["on-issues", "restricted-on-issues"] },
  pulls: { units: { pulls: "read" }, members: ["on-pulls", "on-pulls-and-code"] },
  code: { units: { code: "read" }, members: ["on-pulls-and-code"] },
  releases: { units: { releases: "write" }, members: ["on-releases"] },
  wiki: { units: { wiki: "read" }, members: ["on-wiki", "on-wiki-and-reader"] },
  "no-repos": { empty: true, units: { issues: "write" }, members: ["on-no-repos", "restricted-no-repos"] },
};

const VISIBILITIES = ["public", "limited", "private"];

/** Every kind of user, team and owner, with one public repository per owner, and a fork. */
export async function buildWorld(gitea) {
  const admin = (...call) => gitea.api(ADMIN, ...call);
  const users = { [ADMIN]: (await admin("GET", "/user")).id, bot: await gitea.addBot("bot") };
  for (const [name, fields] of Object.entries(PEOPLE)) users[name] = await gitea.addUser(name, fields);

  const repos = {};
  const teams = {};
  const organisations = [];
  for (const visibility of VISIBILITIES) {
    const [person, org] = [`${visibility}-owner`, `${visibility}-org`];
    organisations.push((await gitea.api("org-owner", "POST", "/orgs", { username: org, visibility })).id);
    [repos[person], repos[org]] = await Promise.all([
      gitea.api(person, "POST", "/user/repos", { name: "app", auto_init: true }),
      gitea.api("org-owner", "POST", `/orgs/${org}/repos`, { name: "app", auto_init: true }),
    ]);
    teams[org] = await addTeams(admin, org);
  }
  for (const repo of Object.values(repos)) {
    for (const [name, permission] of Object.entries(COLLABORATORS)) {
      await admin("PUT", `/repos/${repo.full_name}/collaborators/${name}`, { permission });
    }
  }
  repos.fork = await gitea.api("stranger", "POST", "/repos/public-org/app/forks", {});
  await admin("PATCH", "/repos/stranger/app", { has_issues: true, has_releases: true });

  await gitea.api("public-owner", "PUT", "/user/blocks/blocked");
  await gitea.api("org-owner", "PUT", "/orgs/public-org/blocks/blocked");
  await admin("PATCH", "/admin/users/inactive", { login_name: "inactive", active: false });
  await admin("PATCH", "/admin/users/prohibited", { login_name: "prohibited", prohibit_login: true });
  return { users, repos, teams, organisations };
}

async function addTeams(admin, org) {
  const ids = {};
  for (const [name, { permission = "read", units = {}, all, empty, members }] of Object.entries(TEAMS)) {
    const { id } = await admin("POST", `/orgs/${org}/teams`, {
      name,
      permission,
      includes_all_repositories: all,
      units_map: Object.fromEntries(Object.entries(units).map(([unit, mode]) => [`repo.${unit}`, mode])),
    });
    for (const member of members) await admin("PUT", `/teams/${id}/members/${member}`);
    if (!all && !empty) await admin("PUT", `/teams/${id}/repos/${org}/app`);
    ids[name] = id;
  }
  return ids;
}

/**
 * Makes every kind of event happen in a repository. Returns the records that it made, each with its events,
 * the tool call that reads it, and the API path that answers only those who may read it.
 */
export async function actIn(gitea, repo) {
  const post = (path, body) => gitea.api(ADMIN, "POST", `/repos/${repo.full_name}${path}`, body);
  const get = (path) => gitea.api(ADMIN, "GET", `/repos/${repo.full_name}${path}`);
  const patch = (path, body) => gitea.api(ADMIN, "PATCH", `/repos/${repo.full_name}${path}`, body);
  const text = (what) => `${what} in ${repo.full_name}`;
  const records = [];
  const note = (what, path, tool, input, events) =>
    records.push({ repoId: repo.id, text: text(what), path, tool, input, events });
  const noteComment = (what, path, commentId) =>
    note(what, path, "get_comment", { commentId }, ["issue.commented"]);

  const issue = await post("/issues", { title: "An issue", body: text("issue") });
  await patch("/issues/1", { state: "closed" });
  await patch("/issues/1", { state: "open" });
  await patch("/issues/1", { assignees: [ADMIN] });
  const updates = ["closed", "reopened", "assigned"].map((change) => `issue.updated ${change}`);
  note("issue", "/issues/1", "get_issue", { issueId: issue.id }, ["issue.opened", ...updates]);

  await post("/contents/notes.txt", { content: btoa("a line\n"), new_branch: "change" });
  await post("/pulls", { title: "A pull request", body: text("pull request"), head: "change", base: "main" });
  const issueId = (await get("/issues/2")).id;
  note("pull request", "/issues/2", "get_pull_request", { issueId }, [
    "pull_request.opened",
    "pull_request.merged",
  ]);

  for (const number of [1, 2]) {
    const { id } = await post(`/issues/${number}/comments`, { body: text(`comment on #${number}`) });
    noteComment(`comment on #${number}`, `/issues/comments/${id}`, id);
  }
  const comments = [{ path: "notes.txt", new_position: 1, body: text("line comment") }];
  const review = await post("/pulls/2/reviews", { event: "COMMENT", body: text("review"), comments });
  const linePath = `/pulls/2/reviews/${review.id}/comments`;
  noteComment("line comment", linePath, (await get(linePath))[0].id);
  // A review's summary is in its pull request's timeline. That path is no judge: it forgets to check the unit.
  noteComment("review", "/issues/2", (await get("/issues/2/timeline")).at(-1).id);
  await gitea.merge(ADMIN, `/repos/${repo.full_name}/pulls/2`);

  const release = await post("/releases", { tag_name: "v1", name: "A release", body: text("release") });
  note("release", `/releases/${release.id}`, "get_release", { releaseId: release.id }, [
    "release.published published",
  ]);
  return records;
}
