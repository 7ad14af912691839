import { createKey } from "../../src/auth/keys.ts";
import { parseSettings, withPublicUrl } from "../../src/config/settings.ts";
import { createCore } from "../../src/core.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { createCatalog } from "../../src/source/catalog.ts";
import { openStore } from "../../src/store/open.ts";

/** Runs `work` on a second core beside a desk's server, as a command does. */
export async function beside({ options: { dataDir, resolver }, host: { source }, clock }, work) {
  const store = openStore(dataDir);
  const settings = withPublicUrl(parseSettings({ dataDir }));
  const catalog = createCatalog(source);
  const core = createCore({ settings, store, source, catalog, clock, resolver, logger: silentLogger });
  try {
    return await work(core);
  } finally {
    core.access.close();
    store.close();
  }
}

export const adminKey = (desk) =>
  beside(desk, ({ connections }) => createKey(connections, { role: "admin", subject: null }));

export const problemsOf = ({ sections }) =>
  sections.flatMap(({ title, findings }) =>
    findings
      .filter(({ status }) => status === "problem")
      .map(({ step, text }) => `${title}: ${step}: ${text}`),
  );
