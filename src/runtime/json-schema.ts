import { isDeepStrictEqual } from "node:util";
import { z } from "zod";

export type JsonSchema = z.core.JSONSchema.JSONSchema;

/** A schema as a model is shown it: without what says nothing, such as the bounds that zod gives every integer. */
export function toJsonSchema(schema: z.ZodType, io: "input" | "output" = "output"): JsonSchema {
  const { $schema: _, ...shown } = z.toJSONSchema(schema, {
    io,
    unrepresentable: "any",
    override({ jsonSchema }) {
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      for (const key of ["properties", "additionalProperties"] as const)
        if (isDeepStrictEqual(jsonSchema[key], {}) && jsonSchema.additionalProperties) delete jsonSchema[key];
      // The format says the same as its 300 characters of pattern.
      if (jsonSchema.format === "date-time") delete jsonSchema.pattern;
    },
  });
  return shown;
}
