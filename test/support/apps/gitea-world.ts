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
};

const COLLABORATORS = {
  reader: "read",
  "restricted-reader": "read",
  "on-wiki-and-reader": "read",
  bot: "write",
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
  for (const visibility of VISIBILITIES) {
    const [person, org] = [`${visibility}-owner`, `${visibility}-org`];
    await gitea.api("org-owner", "POST", "/orgs", { username: org, visibility });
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
  return { users, repos, teams };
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
 * Makes every kind of event happen in a repository. Returns what it made, each with the API path that answers only
 * those who may read it, and its events as "name repositoryId id".
 */
export async function actIn(gitea, repo) {
  const call = (method) => (path, body) => gitea.api(ADMIN, method, `/repos/${repo.full_name}${path}`, body);
  const [get, post, patch] = ["GET", "POST", "PATCH"].map(call);
  const records = [];
  const note = (path, id, ...events) =>
    records.push({ repoId: repo.id, path, lines: events.map((event) => `${event} ${repo.id} ${id}`) });

  await post("/issues", { title: "An issue" });
  await patch("/issues/1", { state: "closed" });
  note("/issues/1", 1, "issue.opened", "issue.updated");

  await post("/contents/notes.txt", { content: btoa("a line\n"), new_branch: "change" });
  await post("/pulls", { title: "A pull request", head: "change", base: "main" });
  note("/pulls/2", 2, "pull_request.opened", "pull_request.merged");

  for (const number of [1, 2]) {
    const { id } = await post(`/issues/${number}/comments`, { body: "A comment" });
    note(`/issues/comments/${id}`, id, "issue.commented");
  }
  const comments = [{ path: "notes.txt", new_position: 1, body: "On a line" }];
  const review = `/pulls/2/reviews/${(await post("/pulls/2/reviews", { event: "COMMENT", body: "A summary", comments })).id}`;
  note(`${review}/comments`, (await get(`${review}/comments`))[0].id, "issue.commented");
  note(review, (await get("/issues/2/timeline")).at(-1).id, "issue.commented");
  await gitea.merge(ADMIN, `/repos/${repo.full_name}/pulls/2`);

  const release = await post("/releases", { tag_name: "v1", name: "A release" });
  note(`/releases/${release.id}`, release.id, "release.published");
  return records;
}
