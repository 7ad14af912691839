import { z } from "zod";

export type KeyPath = readonly (string | number)[];

type JsonSchema = z.core.JSONSchema.JSONSchema;

/** What a schema allows at one place in a value: one entry for each alternative. */
export type Outline = JsonSchema[];

export function outlineOf(schema: z.ZodType): Outline {
  return alternatives(z.toJSONSchema(schema, { io: "input", unrepresentable: "any", target: "draft-7" }));
}

/** What is allowed under `key` of `parent`, where `outline` is the parent's own. */
export function outlineUnder(outline: Outline, parent: unknown, key: string | number): Outline {
  return narrow(outline, parent).flatMap((option) =>
    alternatives(
      typeof key === "number"
        ? option.items
        : (childOf(option.properties, key) ?? option.additionalProperties),
    ),
  );
}

export function knownKeys(outline: Outline, value: unknown): string[] {
  return [...new Set(narrow(outline, value).flatMap((option) => Object.keys(option.properties ?? {})))];
}

export function allowsType(outline: Outline, ...types: string[]): boolean {
  return outline.some((option) => [option.type].flat().some((type) => type && types.includes(type)));
}

export function childOf(parent: unknown, key: string | number): unknown {
  if (typeof parent !== "object" || parent === null || !Object.hasOwn(parent, key)) return undefined;
  return Reflect.get(parent, key);
}

/** The only values that an alternative allows, if it lists them. */
export function choicesOf(option: JsonSchema): unknown[] | undefined {
  return option.const === undefined ? option.enum : [option.const];
}

function alternatives(schema: unknown): Outline {
  if (typeof schema !== "object" || schema === null) return [];
  const { anyOf, oneOf, ...shared } = schema as JsonSchema;
  const options = anyOf ?? oneOf;
  return options ? options.flatMap(alternatives).map((option) => ({ ...shared, ...option })) : [shared];
}

/** Drops the alternatives that a key such as `type` or `mode` rules out, unless that would drop them all. */
function narrow(outline: Outline, value: unknown): Outline {
  const fitting = outline.filter(({ properties, required = [] }) =>
    required.every((key) => {
      const choices = choicesOf((childOf(properties, key) ?? {}) as JsonSchema);
      return !choices || choices.includes(childOf(value, key));
    }),
  );
  return fitting.some((option) => option.properties) ? fitting : outline;
}
