// Whether the API is that of this database. Another installation has the same ids, so it would be asked about its own items.
import { type KnownApp, presetText } from "../../config/preset.ts";
import type { ApiClient } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import { VISITOR } from "../../source/api/run.ts";
import type { SqlSourceConfig } from "../../source/sql/config.ts";
import { openHost } from "../../source/sql/host.ts";
import { type Finding, ok, problem } from "../finding.ts";

/** Finds nothing where no row can be compared, as on a private site to which nobody has linked an account. */
export async function checkSameApp(
  api: ApiClient,
  config: SqlSourceConfig,
  app: KnownApp,
  login: Login | undefined,
): Promise<Finding[]> {
  const host = openHost(config);
  let findings: Finding[] = [];
  for (const { query, get, expect } of app.sameApp) {
    const text = presetText(app, host.dialect, query);
    const asker = text.includes(":subject") ? login : VISITOR;
    const [row] = asker ? await host.query(text, { subject: asker.subject }).catch(() => []) : [];
    if (!asker || !row) continue;
    const outcome = await api.send(asker, { method: "get", reads: true, path: get, pick: expect }, row);
    if (outcome.type === "ok") findings = [ok("database", "The API and the database belong together.")];
    if (outcome.type !== "refused" || !(outcome.isByPick || outcome.status === 404)) continue;
    findings = [
      problem(
        "database",
        `The ${app.name} at ${api.settings.url} belongs to another database: it does not show ${JSON.stringify(row)}.`,
        "Name the address and the database of one and the same installation. Until then, nobody gets an event.",
      ),
    ];
    break;
  }
  await host.close();
  return findings;
}
