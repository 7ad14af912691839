import { z } from "zod";
import { apiSourceSchema } from "../source/lists/config.ts";
import { serverSourceSchema, sqliteSourceSchema } from "../source/sql/config.ts";
import { presetKeys } from "./preset.ts";
import { settingsSchema } from "./settings.ts";

const moduleSourceSchema = z.strictObject({
  type: z.literal("module"),
  path: z.string().min(1).describe("A JavaScript file whose default export is a Source, or makes one"),
  options: z.unknown().optional().describe("Passed to the module's function"),
});

/** A whole config file. */
export const configSchema = z.strictObject({
  $schema: z.string().optional().describe("Where an editor finds this schema"),
  ...presetKeys,
  ...settingsSchema.shape,
  source: z
    .discriminatedUnion("type", [sqliteSourceSchema, serverSourceSchema, apiSourceSchema, moduleSourceSchema])
    .describe("The host app's data: what can happen there, how to read it, and who may"),
});

/** The JSON Schema for editors. They see the file as it is written, where "${PORT}" may stand for a number. */
export function publishedSchema(): object {
  const schema = z.toJSONSchema(configSchema, {
    io: "input",
    target: "draft-7",
    unrepresentable: "any",
    override: ({ jsonSchema }) => allowVariable(jsonSchema),
  });
  const { source, auth } = schema.properties ?? {};
  return {
    ...schema,
    properties: { ...schema.properties, source: asOverlay(source), auth: asOverlay(auth) },
    anyOf: [{ required: ["preset"] }, { properties: { source, auth } }],
    title: "Wakeline config",
    allowComments: true,
    allowTrailingCommas: true,
  };
}

/** Beside a preset, any key may be left to the preset, or be null to remove the preset's. */
function asOverlay(schema: unknown): unknown {
  if (typeof schema !== "object") return schema;
  const { required: _, ...rules } = schema as z.core.JSONSchema.JSONSchema;
  const { oneOf, anyOf = oneOf, properties, additionalProperties, ...own } = rules;
  const orNull = (child: unknown): unknown =>
    typeof child === "object" ? { anyOf: [asOverlay(child), { type: "null" }] } : child;
  const children = Object.entries(properties ?? {}).map(([key, child]) => [key, orNull(child)]);
  return {
    ...own,
    ...(anyOf && { anyOf: anyOf.map(asOverlay) }),
    ...(properties && { properties: Object.fromEntries(children) }),
    ...(additionalProperties !== undefined && { additionalProperties: orNull(additionalProperties) }),
  };
}

function allowVariable(schema: z.core.JSONSchema.BaseSchema): void {
  const { description, default: fallback, ...rules } = schema;
  const scalar = rules.type === "integer" || rules.type === "number" || rules.type === "boolean";
  if (!scalar && !rules.format && !rules.pattern) return;
  for (const keyword of Object.keys(rules)) delete schema[keyword];
  schema.anyOf = [rules, { type: "string", pattern: "\\$\\{" }];
}
