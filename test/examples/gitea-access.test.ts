import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { ADMIN, startGitea, withoutGitea } from "../support/gitea.ts";
import { actIn, buildWorld } from "../support/gitea-world.ts";
import { startServer } from "../support/server.ts";
import { until } from "../support/wait.ts";

const LOCKED_OUT = ["inactive", "prohibited", "new-password-due"];

test("each person gets what Gitea's API lets them read", { skip: withoutGitea }, async (t) => {
  const gitea = await startGitea();
  t.after(gitea.stop);
  const { users, repos, teams, organisations } = await buildWorld(gitea);
  const admin = (...call) => gitea.api(ADMIN, ...call);
  const paths = new Map(Object.values(repos).map((repo) => [repo.id, `/repos/${repo.full_name}`]));
  const pathOf = (owner) => paths.get(repos[owner].id);
  async function change(owner, method, suffix, body) {
    paths.set(repos[owner].id, `/repos/${(await admin(method, pathOf(owner) + suffix, body)).full_name}`);
  }
  const edit = (owner, fields) => change(owner, "PATCH", "", fields);
  const owners = Object.keys(repos).filter((owner) => owner !== "fork");

  const folder = tempFolder();
  cpSync("examples/gitea", folder, { recursive: true });
  const keys = makeKeys(folder, { ...users, organisation: organisations[0] });
  let server = await startServer(t, folder, { env: gitea.env });
  const clientOf = (name) => mcpClient(server.endpoint, keys[name]);
  async function restart(ini, env = {}) {
    await Promise.all([server.stop(), gitea.restart(ini)]);
    server = await startServer(t, folder, { env: { ...gitea.env, ...env } });
  }

  const starts = new Map();
  for (const name of await clientOf(ADMIN).eventNames())
    starts.set(name, (await clientOf(ADMIN).poll(name)).cursor);
  const records = (await Promise.all(Object.values(repos).map((repo) => actIn(gitea, repo)))).flat();
  const eventLines = ({ events, input }) => events.map((event) => `${event} ${Object.values(input)}`);

  /** A replay is judged by today's access, so the same events can be asked for after each change. */
  async function eventsFor(name) {
    const lines = [];
    for (const [event, cursor] of starts) {
      for (const { data } of (await clientOf(name).poll(event, cursor)).events) {
        const id = data.commentId ?? data.releaseId ?? data.issueId;
        lines.push([event, data.change, id].filter(Boolean).join(" "));
      }
    }
    return lines;
  }

  async function fromWakeline(name) {
    const lines = await eventsFor(name);
    for (const { tool, input } of records)
      lines.push(...(await clientOf(name).rows(tool, input)).map(({ body }) => body));
    return lines.sort();
  }

  async function fromGitea(name) {
    const lines = [];
    for (const record of records) {
      const { status } = await gitea.request(name, "GET", paths.get(record.repoId) + record.path);
      assert.ok([200, 401, 403, 404].includes(status), `${name} got ${status} for the ${record.text}`);
      if (status === 200) lines.push(record.text, ...eventLines(record));
    }
    return lines.sort();
  }

  const members = Object.keys(users).filter((name) => !LOCKED_OUT.includes(name));
  async function assertAgreement(names = members) {
    const answers = async (ask) =>
      Object.fromEntries(await Promise.all(names.map(async (name) => [name, await ask(name)])));
    const [actual, expected] = await Promise.all([answers(fromWakeline), answers(fromGitea)]);
    assert.deepEqual(actual, expected);
    const sizes = new Set(Object.values(expected).map((lines) => lines.length));
    assert.ok(sizes.size > 1, "some people may read more than others");
  }

  const total = records.flatMap(eventLines).length;
  await until(async () => (await eventsFor(ADMIN)).length >= total, "every event is recorded");

  await t.test("in public repositories", () => assertAgreement());

  await t.test("inactive, prohibited and organisation accounts get nothing", async () => {
    for (const name of LOCKED_OUT) assert.deepEqual(await fromGitea(name), []);
    for (const name of [...LOCKED_OUT, "organisation"]) {
      await assert.rejects(eventsFor(name), /no longer a member/);
      await assert.rejects(clientOf(name).rows(records[0].tool, records[0].input), /no longer a member/);
    }
  });

  await t.test("with REQUIRE_SIGNIN_VIEW, which Wakeline finds out by itself", async () => {
    assert.notDeepEqual(await fromWakeline("restricted"), []);
    await restart("[service]\nREQUIRE_SIGNIN_VIEW = true");
    assert.deepEqual(await fromWakeline("restricted"), []);
    await assertAgreement(members.filter((name) => /restricted|stranger/.test(name)));
    await restart("[service]\nREQUIRE_SIGNIN_VIEW = expensive");
    await assertAgreement(members.filter((name) => /restricted|stranger/.test(name)));
    await restart("");
  });

  await t.test("in private repositories", async () => {
    for (const owner of owners) await edit(owner, { private: true });
    await assertAgreement();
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
    await assertAgreement();
  });

  await t.test("with the rest of app.ini's settings that bear on access", async () => {
    const enrolled = ["stranger", "org-owner", "on-all-repos"];
    for (const name of enrolled) await gitea.enrolTwoFactor(name);
    await restart(
      "[security]\nTWO_FACTOR_AUTH = enforced\n[repository]\nFORCE_PRIVATE = true\nDISABLED_REPO_UNITS = repo.pulls",
      {
        GITEA__security__TWO_FACTOR_AUTH: "enforced",
        GITEA__repository__FORCE_PRIVATE: "true",
        GITEA__repository__DISABLED_REPO_UNITS: "repo.pulls",
      },
    );
    await assertAgreement([...enrolled, ADMIN, "reader"]);
  });
});

/** Made in this process, since a command for each would take as long as the test. */
function makeKeys(folder, ids) {
  const store = openStore(join(folder, "data"));
  const connections = new Connections(store, systemClock);
  const keyFor = (id) => createKey(connections, { role: "subject", subject: String(id) }).key;
  const keys = Object.fromEntries(Object.entries(ids).map(([name, id]) => [name, keyFor(id)]));
  store.close();
  return keys;
}
