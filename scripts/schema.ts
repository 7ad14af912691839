// Writes docs/config.schema.json, which editors use to complete and check a config.
import { execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { publishedSchema } from "../src/config/schema.ts";

const OUTPUT = "docs/config.schema.json";
/** A shorter part is easier to read in place. */
const MIN_SHARED_LENGTH = 120;

type Schema = Record<string, unknown>;

/** A schema with each schema directly inside it replaced. Each has the name of the property that it is under. */
function mapParts(schema: Schema, name: string, map: (part: Schema, name: string) => Schema): Schema {
  const mapOne = (part: unknown, partName = name): unknown =>
    Array.isArray(part)
      ? part.map((one) => mapOne(one))
      : part instanceof Object
        ? map(part as Schema, partName)
        : part;
  const mapped = { ...schema };
  for (const keyword of ["anyOf", "oneOf", "items", "additionalProperties"])
    if (keyword in schema) mapped[keyword] = mapOne(schema[keyword]);
  if (schema.properties)
    mapped.properties = Object.fromEntries(
      Object.entries(schema.properties).map(([key, part]) => [key, mapOne(part, key)]),
    );
  return mapped;
}

/** Writes each part that repeats once, under `definitions`. The kinds of source have most of theirs in common. */
function withRefs(root: Schema): Schema {
  const uses = new Map<string, number>();
  function count(part: Schema, name: string): Schema {
    const text = JSON.stringify(part);
    uses.set(text, (uses.get(text) ?? 0) + 1);
    return uses.get(text) === 1 ? mapParts(part, name, count) : part;
  }
  count(root, "");

  const definitions: Record<string, Schema> = {};
  const names = new Map<string, string>();
  function share(part: Schema, name: string): Schema {
    const text = JSON.stringify(part);
    if (uses.get(text) === 1 || text.length < MIN_SHARED_LENGTH) return mapParts(part, name, share);
    if (!names.has(text)) {
      const definition = mapParts(part, name, share);
      let unique = name;
      for (let number = 2; unique in definitions; number++) unique = `${name}${number}`;
      names.set(text, unique);
      definitions[unique] = definition;
    }
    return { $ref: `#/definitions/${names.get(text)}` };
  }
  return { ...share(root, ""), definitions };
}

writeFileSync(OUTPUT, JSON.stringify(withRefs(publishedSchema() as Schema)));
execSync(`npx biome format --write ${OUTPUT}`, { stdio: "inherit" });
