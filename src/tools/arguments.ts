// Clients and models spell arguments in their own ways: null or "" for one that is left out, "7" for 7, "true" for
// true, a list or an object as JSON in a string, one item for a list of one. Each is read as what the tool's JSON
// Schema asks for, but only where the schema rules out what was sent. So text that may be text stays text.
//
// Example: for { page?: integer, labels: string[] }, { "page": null, "labels": "[\"bug\"]" } is { "labels": ["bug"] }.
import { parseJson } from "../runtime/json.ts";
import { childOf } from "../runtime/outline.ts";

/** What cannot be respelled stays as it is, for the tool's own check to name. */
export function respelled(given: unknown, schema: unknown): unknown {
  const options = optionsOf(schema);
  const fits = (value: unknown): boolean => options.some((option) => allows(option, value));
  const inText = typeof given === "string" ? parseJson(given) : undefined;
  const asText = Number.isSafeInteger(given) ? String(given) : undefined;
  const asList = given === null ? undefined : [given];
  const value =
    [given, inText, asText, asList].find((spelling) => spelling !== undefined && fits(spelling)) ?? given;

  const [option, another] = options.filter((one) => allows(one, value));
  if (another || typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => respelled(item, childOf(option, "items")));
  const required = [childOf(option, "required")].flat();
  return Object.fromEntries(
    Object.entries(value).flatMap(([name, argument]) => {
      const property = childOf(childOf(option, "properties"), name);
      const isLeftOut =
        (argument === null || argument === "") &&
        !required.includes(name) &&
        !optionsOf(property).some((one) => allows(one, argument));
      return isLeftOut ? [] : [[name, respelled(argument, property)]];
    }),
  );
}

function optionsOf(schema: unknown): unknown[] {
  const choices = childOf(schema, "anyOf") ?? childOf(schema, "oneOf");
  return Array.isArray(choices) ? choices.flatMap(optionsOf) : [schema];
}

/** By its type and its list of values only. */
function allows(schema: unknown, value: unknown): boolean {
  const [type, values] = [childOf(schema, "type"), childOf(schema, "enum")];
  if (Array.isArray(values)) return values.includes(value);
  if (value === "" && childOf(schema, "format")) return false;
  const own = value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
  return (
    type === undefined ||
    [type].flat().some((one) => one === own || (one === "integer" && Number.isInteger(value)))
  );
}
