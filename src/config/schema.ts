import { z } from "zod";
import { serverSourceSchema, sqliteSourceSchema } from "../source/sql/config.ts";
import { settingsSchema } from "./settings.ts";

const moduleSourceSchema = z.strictObject({
  type: z.literal("module"),
  path: z.string().min(1).describe("A JavaScript file whose default export is a Source, or makes one"),
  options: z.unknown().optional().describe("Passed to the module's function"),
});

/** A whole config file. */
export const configSchema = z.strictObject({
  $schema: z.string().optional().describe("Where an editor finds this schema"),
  ...settingsSchema.shape,
  source: z
    .discriminatedUnion("type", [sqliteSourceSchema, serverSourceSchema, moduleSourceSchema])
    .describe("The host app's data: what can happen there, how to read it, and who may"),
});
