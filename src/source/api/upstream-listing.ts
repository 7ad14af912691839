// Reads an upstream's tools one by one. A client drops a whole listing for one flaw in it, and would lose our own tools
// too. So a tool is mended where that is safe, and otherwise left out. The upstream checks each call by its own schema.
//
// Example: an input schema is `{ "anyOf": [ { id }, { name } ] }`. It is listed as one object with both, neither required.
import { isDeepStrictEqual } from "node:util";
import type { specTypeSchemas, Tool } from "@modelcontextprotocol/client";
import { childOf } from "../../runtime/outline.ts";
import type { Row } from "../contract.ts";

export interface Listing {
  tools: Tool[];
  /** What was mended or left out, for the operator. */
  flaws: string[];
}

export async function readListing(listed: unknown[]): Promise<Listing> {
  const { Tool: schema } = (await import("@modelcontextprotocol/client")).specTypeSchemas;
  const tools = new Map<string, Tool>();
  const flaws: string[] = [];
  for (const one of listed) {
    const name = childOf(one, "name");
    const known = typeof name === "string" ? tools.get(name) : undefined;
    const note = (flaw: string): void => void flaws.push(`the tool "${name}" ${flaw}`);
    if (typeof name !== "string" || !/^\P{Cc}{1,128}$/u.test(name))
      flaws.push("a tool without a usable name is left out");
    else if (!known) tools.set(name, mended(one as Row, schema, note));
    else {
      note("is listed twice, and the first is shown");
      // A call may run either, so the tool is read-only only if both say so.
      if (childOf(childOf(one, "annotations"), "readOnlyHint") !== true) delete known.annotations;
    }
  }
  return { tools: [...tools.values()], flaws };
}

function mended(listed: Row, schema: typeof specTypeSchemas.Tool, note: (flaw: string) => void): Tool {
  const inputSchema = asOneObject(listed.inputSchema);
  if (inputSchema !== listed.inputSchema)
    note("has an inputSchema that is not one object, and is shown with one that is");
  const tool: Row = { ...listed, inputSchema };
  const { issues = [] } = schema["~standard"].validate(tool);
  for (const key of new Set(issues.map(({ path }) => String(path?.[0])))) {
    if (tool[key] !== null) note(`has a faulty ${key}, and is shown without it`);
    delete tool[key];
  }
  tool.inputSchema ??= { type: "object" };
  if (tool.outputSchema) tool.outputSchema = withTextForIntegers(tool.outputSchema);
  return tool as Tool;
}

function asOneObject(schema: unknown): unknown {
  const { anyOf, oneOf, allOf, $ref, ...own } = (schema ?? {}) as Row;
  if (own.type === "object" && !(anyOf ?? oneOf ?? allOf ?? $ref)) return schema;
  const resolved = (part: unknown): unknown => {
    const pointer = childOf(part, "$ref");
    return typeof pointer === "string" ? pointer.split("/").slice(1).reduce(childOf, schema) : part;
  };
  const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
  const all = [own, resolved({ $ref }), ...listOf(allOf).map(resolved)];
  const choices = [...listOf(anyOf), ...listOf(oneOf)].map(resolved);
  const requiredBy = (part: unknown): unknown[] => listOf(childOf(part, "required"));
  const byEveryChoice = requiredBy(choices[0]).filter((name) =>
    choices.every((choice) => requiredBy(choice).includes(name)),
  );

  const properties = new Map<string, unknown[]>();
  const declared = [...all, ...choices].flatMap((part) => Object.entries(childOf(part, "properties") ?? {}));
  for (const [name, property] of declared) {
    const others = properties.get(name)?.filter((other) => !isDeepStrictEqual(other, property)) ?? [];
    properties.set(name, [...others, property]);
  }
  return {
    ...own,
    type: "object",
    properties: Object.fromEntries(
      Array.from(properties, ([name, ways]) => [name, ways.length > 1 ? { anyOf: ways } : ways[0]]),
    ),
    required: [...new Set([...all.flatMap(requiredBy), ...byEveryChoice])],
  };
}

/** An integer that a number cannot hold is passed on as its digits, and a client checks results against this schema. */
function withTextForIntegers(schema: unknown): unknown {
  return JSON.parse(JSON.stringify(schema), (_, node) => {
    const types = [childOf(node, "type")].flat();
    const mayBeLarge =
      types.includes("integer") && !types.includes("string") && !(node.maximum <= Number.MAX_SAFE_INTEGER);
    return mayBeLarge ? { ...node, type: [...types, "string"] } : node;
  });
}
