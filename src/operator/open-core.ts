import type { Config } from "../config/load.ts";
import { withPublicUrl } from "../config/settings.ts";
import { openSource } from "../config/source.ts";
import { type Core, createCore } from "../core.ts";
import { systemClock as clock } from "../runtime/clock.ts";
import { silentLogger as logger } from "../runtime/logger.ts";
import { systemResolver as resolver } from "../runtime/resolver.ts";
import { createCatalog } from "../source/catalog.ts";
import type { Store } from "../store/store.ts";

/** Wires the parts for a command, on the real host. It starts no sweep and no delivery. */
export async function openCore(
  config: Config,
  openStore: (dataDir: string) => Store,
): Promise<{ core: Core; close(): Promise<void> }> {
  const settings = withPublicUrl(config.settings);
  const source = await openSource(config.source, { logger });
  try {
    const catalog = createCatalog(source);
    const store = openStore(settings.dataDir);
    const core = createCore({ settings, store, source, catalog, logger, clock, resolver });
    const close = async (): Promise<void> => {
      core.access.close();
      core.api?.close();
      await core.upstream?.close();
      store.close();
      await source.close?.();
    };
    return { core, close };
  } catch (error) {
    await source.close?.();
    throw error;
  }
}
