import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { tempFolder } from "../folder.ts";
import { freePort, skipWithout } from "../programs.ts";
import { jsonApi, serveApp } from "./app-process.ts";

const REDMINE = "/usr/share/redmine";
const ADAPTERS = { sqlite: "sqlite3", postgres: "postgresql", mysql: "mysql2" };
const GEMS = ["webrick", "pg", "mysql2", "sqlite3"];

export const withoutRedmine = skipWithout({
  redmine: existsSync(REDMINE),
  ...Object.fromEntries(
    GEMS.map((gem) => [`ruby-${gem}`, spawnSync("ruby", ["-e", `gem "${gem}"`]).status === 0]),
  ),
});

/** Debian's Redmine on an empty database, with the people and the two projects of redmine.rb. */
export async function startRedmine(t, { ownerAddress: { type, path, url: databaseUrl } }) {
  const folder = tempFolder();
  const database = path
    ? { adapter: ADAPTERS.sqlite, database: path, timeout: 5000 }
    : { url: databaseUrl.replace(type, ADAPTERS[type]), encoding: type === "mysql" ? "utf8mb4" : "utf8" };
  const files = {
    "config/database.yml": JSON.stringify({ production: database }),
    "config/configuration.yml": "production:\n  email_delivery:\n    delivery_method: :test\n",
    "config/secret_key.txt": randomBytes(32).toString("hex"),
    Gemfile: `eval_gemfile '${REDMINE}/Gemfile'\n(%w[${GEMS.join(" ")}] - dependencies.map(&:name)).each { gem _1 }\n`,
  };
  for (const name of ["config", "log", "tmp", "files", "public/plugin_assets"])
    mkdirSync(join(folder, name), { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);

  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const people = join(folder, "people.json");
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    LANG: "C.UTF-8",
    // Redmine stores local times.
    TZ: "Asia/Tokyo",
    RAILS_ENV: "production",
    RUBYOPT: "-W0",
    BUNDLE_GEMFILE: join(folder, "Gemfile"),
    // Debian keeps an instance's files in a folder of this name, under /var/lib/redmine.
    REDMINE_INSTANCE: `../../../..${folder}`,
  };
  const script = ["bin/rails", "runner", resolve("test/support/apps/redmine.rb"), people, String(port)];
  await serveApp(t, `${url}/users/current.json`, "ruby", script, { cwd: REDMINE, env });

  const { ids, tokens } = JSON.parse(readFileSync(people, "utf8"));
  return { url, ids, tokens, ...jsonApi(url, (user) => ({ "x-redmine-api-key": tokens[user] })) };
}
