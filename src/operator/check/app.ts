// What a preset knows that its app needs: the columns that its queries read, what has to be switched on, and that the
// API and the database are those of one installation.
import { type KnownApp, presetText } from "../../config/preset.ts";
import { installationAt, installations, type Missing, missingFrom } from "../../config/recognise.ts";
import type { ApiClient } from "../../source/api/client.ts";
import { redirectTarget } from "../../source/api/outcome.ts";
import { pick } from "../../source/api/pick.ts";
import { VISITOR } from "../../source/api/run.ts";
import type { SqlSourceConfig } from "../../source/sql/config.ts";
import { readTables } from "../../source/sql/tables.ts";
import { type Finding, hint, ok, problem } from "../finding.ts";
import { API_URL } from "../remedies.ts";
import { type CheckRun, type Database, failure, probe } from "./probe.ts";

export async function checkApp(run: CheckRun, app: KnownApp): Promise<Finding[]> {
  const { sql, api } = run;
  const findings = sql ? [await checkTables(run, sql, app), ...(await adviceOn(sql, app))] : [];
  if (!api) return findings;
  for (const need of app.needs) {
    const finding = await checkNeed(api, need);
    findings.push(finding);
    // Each need builds on the one before, so the rest would only echo this one.
    if (finding.status === "problem") break;
  }
  return findings;
}

async function adviceOn({ host }: Database, app: KnownApp): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const { query, text, remedy } of app.advice) {
    // Wakeline's database user may not be allowed to read these tables.
    const rows = await host.query(presetText(app, host.dialect, query)).catch(() => []);
    if (rows.length > 0)
      findings.push(hint("app", `${text}: ${rows.map(({ name }) => name).join(", ")}.`, remedy));
  }
  return findings;
}

async function checkTables(run: CheckRun, { config, host }: Database, app: KnownApp): Promise<Finding> {
  const where = config.type === "sqlite" ? "source.path" : "source.url";
  const wording = { step: "tables", fails: "The database cannot be read", remedy: `Check ${where}.` };
  const { value: tables, failed } = await probe(run, wording, () => readTables(host));
  if (failed) return failed;
  const missing = missingFrom(tables, app).filter((part) => isRead(config, part));
  const installed = installations(app.preset, tables);
  const url = config.api?.url ?? "";
  const atUrl = await installationAt(url, installed, host);
  if (missing.length === 0)
    return atUrl && atUrl.tablePrefix !== app.tablePrefix
      ? problem("tables", `These are another site's than the one at ${url}.`, choosing([atUrl]))
      : ok("tables", `They have every column that the ${app.preset} preset reads.`);

  const names = missing.map(({ table, column }) => (column ? `${table}.${column}` : table)).join(", ");
  if (missing.every(({ column }) => column))
    return problem(
      "tables",
      `There is no column ${names}. The preset was made for ${app.name} ${app.triedWith}.`,
      `If ${app.name} was just upgraded, finish its migrations, or else upgrade Wakeline. Meanwhile, copy each query ` +
        'that fails below from "wakeline config" into your config and mend it, or remove its event with null.',
    );
  const meant = atUrl ?? installed.find(({ tablePrefix }) => tablePrefix === app.tablePrefix);
  const remedy =
    installed.length > 0
      ? `${app.name}'s tables are there under another prefix. ${choosing(meant ? [meant] : installed)}`
      : `See that ${where} is ${app.name}'s own database, and that Wakeline may read these tables.`;
  return problem("tables", `There is no ${names}.`, remedy);
}

function choosing(apps: KnownApp[]): string {
  const settings = apps.map(({ tablePrefix: own, sharedTablePrefix: shared }) =>
    shared === own ? `"${own}"` : `"${own}" with presetOptions.sharedTablePrefix "${shared}"`,
  );
  return `Set presetOptions.tablePrefix to ${settings.join(" or ")}.`;
}

/** Whether a query still reads a table or column. The user may have replaced or removed those that did. */
function isRead(config: SqlSourceConfig, { table, column }: Missing): boolean {
  const { member = "", views, scopes, events } = config;
  const detecting = Object.values(events).flatMap(({ detect }) => detect?.query ?? []);
  return [member, ...Object.values(views), ...Object.values(scopes), ...detecting].some((query) =>
    [table, column ?? table].every((name) => new RegExp(`\\b${name}\\b`, "i").test(query)),
  );
}

async function checkNeed(api: ApiClient, need: KnownApp["needs"][number]): Promise<Finding> {
  const fails = `${api.settings.url + need.get} gives no usable answer`;
  const wording = { step: "app", fails, remedy: `Check ${API_URL}.`, address: API_URL };
  const answer = await api.visit(need.get);
  if ("reason" in answer) return failure(wording, answer.reason);
  const { status, headers, json = {} } = answer;
  if (status >= 300 && status < 400) return failure(wording, `a redirect to ${redirectTarget(headers)}`);
  if (status >= 500 || status === 429) return failure(wording, `HTTP ${status}`);
  const isMet = await pick(need.expect, json, { status }).catch(() => false);
  return isMet ? ok("app", need.met) : problem("app", need.unmet, need.remedy);
}

/**
 * Another installation has the same ids, so its API would be asked about its own items. This finds nothing where no
 * row can be compared, as on a private site to which nobody has linked an account.
 */
export async function checkSameApp({ sql, app, login }: CheckRun, api: ApiClient): Promise<Finding[]> {
  if (!sql || !app) return [];
  let isShown = false;
  for (const { query, get, expect } of app.sameApp) {
    const text = presetText(app, sql.host.dialect, query);
    const asker = text.includes(":subject") ? login : VISITOR;
    const [row] = asker ? await sql.host.query(text, { subject: asker.subject }).catch(() => []) : [];
    if (!asker || !row) continue;
    const outcome = await api.send(asker, { get, pick: expect }, row);
    isShown ||= outcome.type === "ok";
    if (outcome.type !== "refused" || !(outcome.isByPick || outcome.status === 404)) continue;
    const mismatch = `The ${app.name} at ${api.settings.url} belongs to another database: it does not show ${JSON.stringify(row)}.`;
    const remedy =
      "Name the address and the database of one and the same installation. Until then, nobody gets an event.";
    return [problem("database", mismatch, remedy)];
  }
  return isShown ? [ok("database", "The API and the database belong together.")] : [];
}
