// What a preset knows that its app needs: the columns that its queries read, and what has to be switched on.
import { type KnownApp, presetText } from "../../config/preset.ts";
import { installationAt, installations, type Missing, missingFrom } from "../../config/recognise.ts";
import type { Core } from "../../core.ts";
import type { ApiClient } from "../../source/api/client.ts";
import { redirectTarget } from "../../source/api/outcome.ts";
import { pick } from "../../source/api/pick.ts";
import type { SqlSourceConfig } from "../../source/sql/config.ts";
import { type Host, openHost } from "../../source/sql/host.ts";
import { readTables } from "../../source/sql/tables.ts";
import { type Finding, hint, ok, problem } from "../finding.ts";
import { connectionRemedy } from "./remedies.ts";
import { tried } from "./run.ts";

type Need = KnownApp["needs"][number];

export async function checkApp(
  core: Core,
  config: SqlSourceConfig | undefined,
  app: KnownApp,
): Promise<Finding[]> {
  const findings: Finding[] = [];
  if (config) {
    const host = openHost(config);
    findings.push(await checkTables(core, config, host, app), ...(await adviceOn(host, app)));
    await host.close();
  }
  for (const need of core.api ? app.needs : []) {
    const finding = await checkNeed(core.api as ApiClient, need);
    findings.push(finding);
    // Each need builds on the one before, so the rest would only echo this one.
    if (finding.status === "problem") break;
  }
  return findings;
}

async function adviceOn(host: Host, app: KnownApp): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const { query, text, remedy } of app.advice) {
    // The account need not be allowed to read these tables.
    const rows = await host.query(presetText(app, host.dialect, query)).catch(() => []);
    if (rows.length > 0)
      findings.push(hint("app", `${text}: ${rows.map(({ name }) => name).join(", ")}.`, remedy));
  }
  return findings;
}

async function checkTables(core: Core, config: SqlSourceConfig, host: Host, app: KnownApp): Promise<Finding> {
  const { value: tables, error } = await tried(core, () => readTables(host));
  const where = config.type === "sqlite" ? "source.path" : "source.url";
  if (!tables) return problem("tables", `The database cannot be read: ${error}`, `Check ${where}.`);
  const missing = missingFrom(tables, app).filter((part) => isRead(config, part));
  const installed = installations(app.preset, tables);
  const atUrl = await installationAt(config.api?.url ?? "", installed, host);
  if (atUrl && atUrl.tablePrefix !== app.tablePrefix && missing.length === 0)
    return problem(
      "tables",
      `These are another site's than the one at ${config.api?.url}.`,
      choosing([atUrl]),
    );
  if (missing.length === 0)
    return ok("tables", `They have every column that the ${app.preset} preset reads.`);

  const names = missing.map(({ table, column }) => (column ? `${table}.${column}` : table)).join(", ");
  if (missing.every(({ column }) => column))
    return problem(
      "tables",
      `There is no column ${names}. The preset was made for ${app.name} ${app.triedWith}.`,
      `If ${app.name} was just upgraded, finish its migrations, or else upgrade Wakeline. Meanwhile, copy each query ` +
        'that fails below from "wakeline config" into your config and mend it, or remove its event with null.',
    );
  const meant = atUrl ?? installed.find(({ tablePrefix }) => tablePrefix === app.tablePrefix);
  return problem(
    "tables",
    `There is no ${names}.`,
    installed.length > 0
      ? `${app.name}'s tables are there under another prefix. ${choosing(meant ? [meant] : installed)}`
      : `See that ${where} is ${app.name}'s own database, and that Wakeline may read these tables.`,
  );
}

function choosing(apps: KnownApp[]): string {
  const settings = apps.map(({ tablePrefix: own, sharedTablePrefix: shared }) =>
    shared === own ? `"${own}"` : `"${own}" with presetOptions.sharedTablePrefix "${shared}"`,
  );
  return `Set presetOptions.tablePrefix to ${settings.join(" or ")}.`;
}

/** The user may have replaced or removed the queries that read it. */
function isRead(
  { member = "", views, scopes, events }: SqlSourceConfig,
  { table, column }: Missing,
): boolean {
  const detecting = Object.values(events).flatMap(({ detect }) => detect?.query ?? []);
  return [member, ...Object.values(views), ...Object.values(scopes), ...detecting].some((query) =>
    [table, column ?? table].every((name) => new RegExp(`\\b${name}\\b`, "i").test(query)),
  );
}

async function checkNeed(api: ApiClient, need: Need): Promise<Finding> {
  const unanswered = (reason: string): Finding =>
    problem(
      "app",
      `${api.settings.url + need.get} ${reason}`,
      connectionRemedy(reason, "source.api.url") ?? "Check source.api.url.",
    );
  const answer = await api.visit(need.get);
  if ("reason" in answer) return unanswered(`does not answer: ${answer.reason}`);
  const { status, headers, json = {} } = answer;
  if (status >= 300 && status < 400)
    return unanswered(`answers with a redirect to ${redirectTarget(headers)}`);
  if (status >= 500 || status === 429) return unanswered(`answers HTTP ${status}.`);
  const isMet = await pick(need.expect, json, { status }).catch(() => false);
  return isMet ? ok("app", need.met) : problem("app", need.unmet, need.remedy);
}
