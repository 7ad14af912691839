import { existsSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { subjectMapper } from "../../auth/sign-in/subject-mapping.ts";
import type { Config } from "../../config/load.ts";
import { toolsOf } from "../../config/preset.ts";
import { type Member, NULL_SINCE } from "../../feed/access/check.ts";
import type { SqlSourceConfig } from "../../source/sql/config.ts";
import { openHost } from "../../source/sql/host.ts";
import { parameterNames } from "../../source/sql/parse.ts";
import { Shared } from "../../source/sql/shared.ts";
import { addonPath } from "../../store/addon.ts";
import { migrations } from "../../store/migrations/index.ts";
import { STORE_FILE } from "../../store/open.ts";
import { Store } from "../../store/store.ts";
import { type Finding, hint, ok, problem, type Section } from "../finding.ts";
import { openCore } from "../open-core.ts";
import { accessQuestions, NOBODY } from "../questions.ts";
import { checkApi, checkUpstream } from "./api.ts";
import { checkApp } from "./app.ts";
import { checkCatalog } from "./catalog.ts";
import { checkPublicUrl } from "./public-url.ts";
import { type CheckRun, tried } from "./run.ts";
import { checkSameApp } from "./same-app.ts";

/** Tries a config against the live host and the public URL, a section at a time. It writes nothing anywhere. */
export async function* check(config: Config, subject?: string): AsyncIterable<Section> {
  yield* checkSource(config, subject);
  yield { title: "Public URL", findings: await checkPublicUrl(config.settings) };
}

/** The part of `check` that tries the host. */
export async function* checkSource(config: Config, subject?: string): AsyncIterable<Section> {
  const { core, close } = await openCore(config, storeInMemory);
  const sql = config.source.type === "module" || config.source.type === "api" ? undefined : config.source;
  const run: CheckRun = { core, subject, sql, presetTools: config.app && toolsOf(config.app) };
  try {
    if (config.app) yield { title: config.app.name, findings: await checkApp(core, sql, config.app) };
    yield { title: "Access", findings: await checkAccess(run) };
    const { findings: apiFindings, login } = core.api ? await checkApi(run, core.api) : {};
    if (core.api && sql && config.app)
      apiFindings?.push(...(await checkSameApp(core.api, sql, config.app, login)));
    if (apiFindings) yield { title: "The app's API", findings: apiFindings };
    if (core.upstream) yield { title: "Upstream", findings: await checkUpstream(run, core.upstream, login) };
    yield* checkCatalog(run, login);
  } finally {
    await close();
  }
}

/** An empty store but for a copy of the linked accounts, as whom the app is asked. */
function storeInMemory(dataDir: string): Store {
  const db = new Database(":memory:", { nativeBinding: addonPath() }).exec(migrations.join(""));
  const path = join(dataDir, STORE_FILE);
  if (existsSync(path)) {
    const real = new Database(path, { readonly: true, nativeBinding: addonPath() });
    const isCurrent = real.pragma("user_version", { simple: true }) === migrations.length;
    for (const row of isCurrent ? real.prepare<[], unknown[]>("SELECT * FROM accounts").raw().all() : [])
      db.prepare(`INSERT INTO accounts VALUES (${row.map(() => "?")})`).run(row);
    real.close();
  }
  return new Store(db);
}

async function checkAccess({ core, subject, sql }: CheckRun): Promise<Finding[]> {
  const { access, source, settings } = core;
  const check = access.newCheck();
  const asked = subject ?? NOBODY;
  const questions = accessQuestions(core, check, asked);
  for (const scope of Object.keys(sql?.scopes ?? {}))
    questions.set(`scopes.${scope}`, () => check.keepHeld(asked, [NOBODY], (id) => [[scope, id]]));
  for (const key of ["openid", "outside"] as const) {
    const mapping = settings.auth[key];
    const claims = { email_verified: true, [mapping?.claim ?? ""]: NOBODY };
    if (mapping?.subjectQuery)
      questions.set(`auth.${key}.subjectQuery`, async () =>
        subjectMapper(`auth.${key}`, mapping, source, access.ask)(claims),
      );
  }

  const findings: Finding[] = [];
  for (const [key, ask] of questions) {
    const { took, error } = await tried(core, ask);
    if (error === undefined) findings.push(ok(key, `Answered in ${took}.`));
    // Wakeline asks a module about members only, so it need not cope with a made-up one.
    else if (!sql && subject === undefined && key !== "member")
      findings.push(hint(key, `For a made-up subject it fails: ${error}`, "Try a real one with --subject."));
    else findings.push(problem(key, `It fails: ${error}`, "Until it answers, whatever depends on it waits."));
  }

  if (sql) findings.push(...scopesForAll(sql));

  const member = await check.member(asked).catch(() => null);
  if (source.api?.whoami.since) findings.push(ok("member", "It is whoever whoami names."));
  else if (!source.isMember)
    findings.push(hint("member", "There is none, so whoever has a key or a sign-in counts as a member."));
  else if (subject === undefined && member)
    findings.push(
      hint(
        "member",
        `It takes the made-up subject ${NOBODY} for a member.`,
        "See that it depends on the subject.",
      ),
    );
  else if (subject !== undefined && member === undefined)
    findings.push(
      problem("member", `"${subject}" is not a member.`, "Pass the host's own id of an active user."),
    );
  if (source.isMember && member !== null) findings.push(await checkSince(sql, member));
  return findings;
}

function scopesForAll(config: SqlSourceConfig): Finding[] {
  const shared = new Shared(config.type, config);
  return Object.entries(config.scopes)
    .filter(([, query]) => !parameterNames(shared.parse(query)).includes("subject"))
    .map(([name]) =>
      hint(
        `scopes.${name}`,
        "It never uses :subject, so every member holds the same ids.",
        'Narrow it to the person, as in "WHERE user_id = :subject", unless that is what you mean.',
      ),
    );
}

async function checkSince(sql: CheckRun["sql"], member: Member | undefined): Promise<Finding> {
  if (member?.since && member.since !== NULL_SINCE)
    return ok("since", `Their credentials are bound to ${member.since}.`);
  if (!member && sql?.member && (await returnsSince(sql, sql.member)))
    return ok("since", "Credentials are bound to it.");
  const text =
    `${member || sql ? "It is missing" : "Pass --subject to see whether isMember() gives one"}. Without it, an id that passes to ` +
    "someone else between two sweeps takes its keys along, and whoever leaves and returns stays suspended until you resume them.";
  const remedy = sql
    ? 'Have "member" return a column named since that tells two holders of one id apart, as in: SELECT created_at AS since FROM users …'
    : "Have isMember() return { since }, with a value that tells two holders of one id apart, such as the account's creation time.";
  return hint("since", text, remedy);
}

async function returnsSince(config: SqlSourceConfig, member: string): Promise<boolean> {
  const host = openHost(config);
  const columns = await host.columns(member, { subject: NOBODY }).catch((): string[] => []);
  await host.close();
  return columns.some((name) => name.toLowerCase() === "since");
}
