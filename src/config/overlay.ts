// Lays a user's config over the preset that it names. Objects merge key by key, any other value replaces the
// preset's, and null removes it. What the preset does not have is taken whole, so a null in there is a value.
//
// Example: { "events": { "issue.noted": null, "issue.created": { "holdOver": 50 } } } drops one event, and changes
// one key of another.
import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { type ConfigProblem, InvalidConfig, parseOrExplain } from "../runtime/explain.ts";
import { isRecord } from "../runtime/json.ts";
import { childOf, type KeyPath } from "../runtime/outline.ts";
import { webUrl } from "../runtime/web-url.ts";
import type { Dialect } from "../source/sql/parse.ts";
import { type KnownApp, knownApp, namesIn, presetConfig, presetKeys } from "./preset.ts";

/** What has to be known before a preset can be filled in. The whole config is checked afterwards. */
const choiceSchema = z.object({
  ...presetKeys,
  preset: presetKeys.preset.unwrap(),
  source: z.object({
    type: z
      .enum(["sqlite", "postgres", "mysql", "api"])
      .describe("The app's kind of database, or api for none"),
    api: z.object({ url: webUrl.describe("The app's address") }).describe('The app\'s address, as "url"'),
  }),
});

/** A config as if it had been written out in full. `expanded` is the same config with its variables filled in. */
export function withPreset(written: unknown, expanded: unknown): { value: unknown; app?: KnownApp } {
  const refuse = (path: KeyPath, message: string) => new InvalidConfig([{ path, message }]);
  if (childOf(written, "preset") === undefined) {
    if (childOf(written, "presetOptions") === undefined) return { value: written };
    throw refuse(["presetOptions"], 'needs a "preset" beside it');
  }

  const { preset, presetOptions = {}, source } = parseOrExplain(choiceSchema, expanded);
  const app = knownApp(preset, presetOptions);
  const types = [...app.databases, ...(app.withoutDatabase ? ["api"] : [])];
  if (!types.includes(source.type))
    throw refuse(["source", "type"], `the ${preset} preset is for ${types.join(" or ")}`);
  const takes = {
    tablePrefix: app.tablePrefix !== undefined,
    sharedTablePrefix: app.sharedTables.length > 0,
  };
  for (const [key, isTaken] of Object.entries(takes))
    if (key in presetOptions && !isTaken)
      throw refuse(["presetOptions", key], `the ${preset} preset takes none. Remove it`);

  const appUrl = (presetOptions.appUrl ?? source.api.url).replace(/\/+$/, "");
  const base = source.type === "api" ? withoutDatabase(app, appUrl) : presetConfig(app, source.type, appUrl);
  const problems: ConfigProblem[] = [];
  const merged = layOver(base, written, [], problems) as Record<string, unknown>;
  if (problems.length > 0) throw new InvalidConfig(problems);
  const { preset: _, presetOptions: __, ...value } = merged;
  return { value, app };
}

/** A preset with no SQL, and with its api.jsonc laid over that. */
function withoutDatabase(app: KnownApp, appUrl: string): unknown {
  const read = (file?: string): unknown => presetConfig(app, app.databases[0] as Dialect, appUrl, file);
  const config = read();
  const events = Object.fromEntries(
    namesIn(config, "events").map((name) => [name, { detect: null, scope: null }]),
  );
  const noSql = { source: { views: null, scopes: null, member: null, events } };
  return [noSql, read("api.jsonc")].reduce((base, own) => layOver(base, own, [], []), config);
}

function layOver(base: unknown, own: unknown, path: KeyPath, problems: ConfigProblem[]): unknown {
  if (!isRecord(base) || !isRecord(own)) return own;
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(own)) {
    if (value !== null) merged.set(key, layOver(merged.get(key), value, [...path, key], problems));
    else if (!merged.delete(key)) {
      const message = `null removes a key of the preset, which has no such key. The nearest is "${closest(key, Object.keys(base))}"`;
      problems.push({ path: [...path, key], message });
    }
  }
  return Object.fromEntries(merged);
}
