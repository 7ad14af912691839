import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { z } from "zod";
import { UsageError } from "../runtime/errors.ts";
import { InvalidConfig, parseOrExplain } from "../runtime/explain.ts";
import { type KeyPath, outlineOf } from "../runtime/outline.ts";
import { expand, pathFault } from "./expand.ts";
import { parseJsonc } from "./jsonc.ts";
import { withPreset } from "./overlay.ts";
import type { KnownApp } from "./preset.ts";
import { checkReferences } from "./references.ts";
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
  const folder = dirname(resolve(path));
  const { value, locate } = parseJsonc(readText(path), path);
  const outline = outlineOf(configSchema);
  const expanded = (config: unknown): unknown => expand(config, outline, folder, locate);
  const { value: written, app } = withPreset(value, expanded(value), locate);
  const { $schema: _, source, ...settings } = parseOrExplain(configSchema, expanded(written), locate);
  if (source.type !== "module") checkReferences(source, locate);

  function absolute(written: string, key: KeyPath): string {
    const message = pathFault(written);
    if (message) throw new InvalidConfig([{ path: key, message }], locate);
    return resolve(folder, written.replaceAll("\\", "/"));
  }

  return {
    settings: { ...settings, dataDir: absolute(settings.dataDir, ["dataDir"]) },
    source: "path" in source ? { ...source, path: absolute(source.path, ["source", "path"]) } : source,
    app,
    written,
  };
}
