import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { z } from "zod";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { importFile } from "../runtime/import-file.ts";
import type { Logger } from "../runtime/logger.ts";
import { childOf } from "../runtime/outline.ts";
import type { Source } from "../source/contract.ts";
import { createApiSource } from "../source/lists/source.ts";
import { createSqlSource } from "../source/sql/source.ts";
import type { Config } from "./load.ts";

/** The Source that a config describes. The caller closes it. */
export async function openSource(config: Config["source"], { logger }: { logger: Logger }): Promise<Source> {
  if (config.type === "api") return createApiSource(config);
  if (config.type !== "module") return createSqlSource(config, { logger });
  if (!existsSync(config.path)) throw new UsageError(`source.path: ${config.path} does not exist`);
  const source = await runModule(config.path, config.options).catch((cause: unknown) => {
    throw new UsageError(`source.path: ${config.path} failed to load: ${messageOf(cause)}`, { cause });
  });
  if (!childOf(source, "events")) {
    throw new UsageError(
      `source.path: the default export of ${config.path} must be a Source, which is an object with "events", ` +
        "or a function ({ z, options }) that returns one",
    );
  }
  return source as Source;
}

async function runModule(path: string, options: unknown): Promise<unknown> {
  const exported = await loadModule(path);
  const made = childOf(exported, "default") ?? exported;
  // Handing over zod lets a lone file beside wakeline.cjs declare payloads without a node_modules folder.
  return typeof made === "function" ? made({ z, options }) : made;
}

/** require() comes first, as Node's documented way to load a file from a single executable. It takes ESM too. */
function loadModule(path: string): unknown {
  try {
    return createRequire(path)(path);
  } catch (error) {
    if (childOf(error, "code") !== "ERR_REQUIRE_ASYNC_MODULE") throw error;
    return importFile(path);
  }
}
