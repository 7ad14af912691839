import { parseJson } from "../runtime/json.ts";

/**
 * Many clients write `null` for a parameter that they leave out, so this removes those from a request's params, and
 * opens `arguments` that came as JSON in a string. What is inside them is left as it is: there, null may be meant.
 */
export function tidyParams(params: unknown): void {
  if (typeof params !== "object" || params === null) return;
  const fields = params as Record<string, unknown>;
  if (typeof fields.arguments === "string")
    fields.arguments = parseJson(fields.arguments) ?? fields.arguments;
  for (const name in fields) if (fields[name] === null) delete fields[name];
}
