import { existsSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import type { Config } from "../../config/load.ts";
import { openHost } from "../../source/sql/host.ts";
import { addonPath } from "../../store/addon.ts";
import { migrations } from "../../store/migrations/index.ts";
import { STORE_FILE } from "../../store/open.ts";
import { Store } from "../../store/store.ts";
import type { Section } from "../finding.ts";
import { openCore } from "../open-core.ts";
import { checkAccess } from "./access.ts";
import { checkApp } from "./app.ts";
import { checkCatalog } from "./catalog.ts";
import type { CheckRun } from "./probe.ts";
import { checkPublicUrl } from "./public-url.ts";

/** Tries a config against the live host and the public URL, a section at a time. It writes nothing anywhere. */
export async function* check(config: Config, subject?: string): AsyncIterable<Section> {
  yield* checkSource(config, subject);
  yield { title: "Public URL", findings: await checkPublicUrl(config.settings) };
}

/** The part of `check` that tries the host. */
export async function* checkSource(config: Config, subject?: string): AsyncIterable<Section> {
  const { source, app } = config;
  const { core, close } = await openCore(config, storeInMemory);
  const run: CheckRun = { ...core, subject, app };
  try {
    if (source.type !== "module" && source.type !== "api")
      run.sql = { config: source, host: openHost(source) };
    if (app) yield { title: app.name, findings: await checkApp(run, app) };
    yield { title: "Access", findings: await checkAccess(run) };
    yield* checkCatalog(run, { isServing: false });
  } finally {
    await Promise.all([run.sql?.host.close(), close()]);
  }
}

/** An empty store but for a copy of the linked accounts, as whom the app is asked. */
function storeInMemory(dataDir: string): Store {
  const db = new Database(":memory:", { nativeBinding: addonPath() }).exec(migrations.join(""));
  const store = new Store(db);
  const path = join(dataDir, STORE_FILE);
  if (!existsSync(path)) return store;
  const real = new Store(new Database(path, { readonly: true, nativeBinding: addonPath() }));
  if (real.db.pragma("user_version", { simple: true }) === migrations.length)
    for (const account of real.table("accounts").all()) store.table("accounts").insert(account);
  real.close();
  return store;
}
