import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { z } from "zod";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { InvalidConfig, parseOrExplain } from "../runtime/explain.ts";
import { type KeyPath, outlineOf } from "../runtime/outline.ts";
import { createCatalog } from "../source/catalog.ts";
import { createApiSource } from "../source/lists/source.ts";
import { createSqlSource } from "../source/sql/source.ts";
import { expand, resolvePath } from "./expand.ts";
import { parseJsonc } from "./jsonc.ts";
import { withPreset } from "./overlay.ts";
import type { KnownApp } from "./preset.ts";
import { configSchema } from "./schema.ts";
import type { settingsSchema } from "./settings.ts";
import { readText } from "./text.ts";

/** A checked config file, with every path absolute and every .sql file read. */
export interface Config {
  settings: z.output<typeof settingsSchema>;
  source: z.output<typeof configSchema>["source"];
  /** What the config's preset knows of the app. */
  app?: KnownApp;
}

/** `written` is the file merged with its preset, before any variable is filled in. */
type Loaded = Config & { written: unknown };

/** Reads a config file, or throws a UsageError that gives the file, line, key and remedy of each mistake. */
export function loadConfig(path: string): Loaded {
  if (!existsSync(path)) {
    throw new UsageError(
      `${resolve(path)} does not exist. Write one with "wakeline init", or name yours with --config`,
    );
  }
  const { value, locate } = parseJsonc(readText(path), path);
  try {
    return checked(value, dirname(resolve(path)));
  } catch (error) {
    throw error instanceof InvalidConfig ? new InvalidConfig(error.problems, locate) : error;
  }
}

function checked(value: unknown, folder: string): Loaded {
  const outline = outlineOf(configSchema);
  const { value: written, app } = withPreset(value, expand(value, outline, folder));
  const { $schema: _, source, ...settings } = parseOrExplain(configSchema, expand(written, outline, folder));
  // Building the source finds what no schema can, such as a filter that is not in the payload. It opens nothing.
  if (source.type !== "module")
    createCatalog(source.type === "api" ? createApiSource(source) : createSqlSource(source));

  function absolute(written: string, key: KeyPath): string {
    try {
      return resolvePath(folder, written);
    } catch (error) {
      throw new InvalidConfig([{ path: key, message: messageOf(error) }]);
    }
  }

  return {
    settings: { ...settings, dataDir: absolute(settings.dataDir, ["dataDir"]) },
    source: "path" in source ? { ...source, path: absolute(source.path, ["source", "path"]) } : source,
    app,
    written,
  };
}
