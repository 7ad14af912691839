import assert from "node:assert/strict";
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import Database from "better-sqlite3";
import { findProgram, freePort, skipWithout } from "../programs.ts";
import { eventually, jsonApi } from "./app-process.ts";

export const ADMIN = "admin";
export const PASSWORD = "a-sample-password";

// Gitea refuses to run as root.
const NOBODY = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

const binary = process.env.GITEA_BIN ?? findProgram("gitea");

export const withoutGitea = skipWithout({ "gitea, on the PATH or in GITEA_BIN": binary });

/** A new Gitea on loopback with one site admin, on an empty database of a server or else on its own SQLite file. */
export async function startGitea(db = undefined) {
  assert.ok(binary, "gitea is not on PATH, and GITEA_BIN is not set");
  const folder = mkdtempSync(join(tmpdir(), "wakeline-gitea-"));
  const ini = join(folder, "app.ini");
  const database = join(folder, "gitea.db");
  const url = `http://127.0.0.1:${await freePort()}`;
  const options = { ...NOBODY, cwd: folder, env: { PATH: process.env.PATH, HOME: folder, USER: "gitea" } };
  const command = (...words) => [binary, ["--work-path", folder, "--config", ini, ...words], options];
  const tokens = new Map();
  let child: ChildProcess;
  let log = "";

  function configure(extra = "") {
    writeFileSync(ini, `${settings(databaseKeys(db?.ownerAddress.url, database), url)}\n${extra}`);
    if (NOBODY) for (const path of [folder, ini]) chownSync(path, NOBODY.uid, NOBODY.gid);
  }

  async function launch() {
    child = spawn(...command("web"));
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (log += chunk));
    await eventually(() => {
      assert.equal(child.exitCode, null, `Gitea stopped:\n${log}`);
      return fetch(`${url}/api/healthz`).then(
        (response) => response.ok,
        () => false,
      );
    }, "Gitea answers");
  }

  async function halt() {
    // With work still queued, Gitea sometimes never finishes stopping.
    const impatience = setTimeout(() => child.kill("SIGKILL"), 10_000);
    if (child.kill()) await once(child, "close");
    clearTimeout(impatience);
  }

  const { request, api, read } = jsonApi(`${url}/api/v1`, (user) => ({
    authorization: `Basic ${btoa(`${user}:${tokens.get(user) ?? PASSWORD}`)}`,
  }));

  let tokensMade = 0;
  /** A new access token, by default with the scopes that the manual asks for. */
  async function tokenFor(name, scopes = ["read:user", "read:repository", "write:issue"]) {
    const token = { name: `token-${++tokensMade}`, scopes };
    return (await api(ADMIN, "POST", `/users/${name}/tokens`, token)).sha1;
  }

  /** Signs in and submits a web form, for settings that the API does not have. */
  async function submit(user, path, fields) {
    const cookies = new Map();
    async function visit(page, form = undefined) {
      const response = await fetch(url + page, {
        redirect: "manual",
        headers: { cookie: Array.from(cookies, (pair) => pair.join("=")).join("; ") },
        ...(form && { method: "POST", body: new URLSearchParams({ ...form, _csrf: cookies.get("_csrf") }) }),
      });
      for (const cookie of response.headers.getSetCookie()) cookies.set(...cookie.split(/[=;]/, 2));
      await response.arrayBuffer();
      return response;
    }
    await visit("/user/login", { user_name: user, password: PASSWORD });
    await visit(path);
    assert.equal((await visit(path, fields)).headers.get("location"), path);
  }

  function createAccount(name, ...flags) {
    const account = ["--username", name, "--email", `${name}@example.com`, ...flags];
    return promisify(execFile)(...command("admin", "user", "create", ...account));
  }

  process.on("exit", () => {
    child?.kill("SIGKILL");
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  });
  configure();
  await launch();
  await createAccount(ADMIN, "--admin", "--password", PASSWORD);

  return {
    url,
    database,
    address: db?.address.url ? db.address : { type: "sqlite", path: database },
    log: () => log,
    request,
    api,
    read,
    tokenFor,
    /** Name → a new token. */
    tokensFor: async (names) =>
      Object.fromEntries(await Promise.all(names.map(async (name) => [name, await tokenFor(name)]))),
    submit,
    stop: halt,
    /** Has every repository's events posted to a Wakeline. */
    async addHook({ url }, secret) {
      const config = { url: `${url}/hooks/gitea`, content_type: "json", secret, is_system_webhook: "true" };
      const events = ["issues", "pull_request", "release"];
      await api(ADMIN, "POST", "/admin/hooks", { type: "gitea", active: true, events, config });
    },
    hooksSent: () =>
      eventually(() => {
        const db = new Database(database);
        const unsent = db
          .prepare(
            "SELECT 1 FROM hook_task WHERE NOT is_succeed AND NOT delivered > 0 OR response_content = ''",
          )
          .get();
        db.close();
        return !unsent;
      }),
    /** Adds a person, and returns their id. */
    async addUser(username, fields = {}) {
      const account = { username, password: PASSWORD, email: `${username}@example.com` };
      return (
        await api(ADMIN, "POST", "/admin/users", { ...account, must_change_password: false, ...fields })
      ).id;
    },
    /** Adds a bot, which has a token and no password, and returns its id. */
    async addBot(name) {
      const { stdout } = await createAccount(name, "--user-type", "bot", "--access-token");
      tokens.set(name, stdout.match(/\b[0-9a-f]{40}\b/)[0]);
      return (
        await api(ADMIN, "PATCH", `/admin/users/${name}`, { login_name: name, must_change_password: false })
      ).id;
    },
    /** Stores a second factor for a person, which the API cannot do. They call with a token from then on. */
    async enrolTwoFactor(name) {
      tokens.set(name, await tokenFor(name, ["all"]));
      const db = new Database(database);
      db.prepare("INSERT INTO two_factor (uid) SELECT id FROM user WHERE name = ?").run(name);
      db.close();
    },
    /** Merges a pull request, once Gitea has found out that it can. */
    merge: (user, path) =>
      eventually(async () => {
        await request(user, "POST", `${path}/merge`, { Do: "merge" });
        // An attempt can fail after it has merged, and every later one is then refused.
        return (await api(user, "GET", path)).merged;
      }, `${path} merges`),
    /** Starts again on the same data, with more lines in app.ini. */
    async restart(extra) {
      await halt();
      configure(extra);
      await launch();
    },
  };
}

function databaseKeys(serverUrl, path) {
  // A busy machine can pause a reader for longer than the usual 500 ms, which would fail a test's own write.
  if (!serverUrl) return `DB_TYPE = sqlite3\nPATH = ${path}\nSQLITE_TIMEOUT = 30000`;
  const { protocol, host, pathname, username } = new URL(serverUrl);
  return `DB_TYPE = ${protocol.slice(0, -1)}\nHOST = ${host}\nNAME = ${pathname.slice(1)}\nUSER = ${username}`;
}

function settings(database, url) {
  return `
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${new URL(url).port}
ROOT_URL = ${url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
${database}
[security]
INSTALL_LOCK = true
; Every API call hashes the password, so take the cheapest hash.
PASSWORD_HASH_ALGO = pbkdf2$1$16
[log]
LEVEL = Warn
logger.router.MODE =
[mailer]
ENABLED = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[migrations]
ALLOWED_DOMAINS = 127.0.0.1
ALLOW_LOCALNETWORKS = true
`;
}
