import { WAIT_TOOL } from "../source/catalog.ts";

/**
 * Many clients write `null` for a parameter that they leave out, so this removes those from a request's params.
 * A filter or a tool's own argument is left as it is: there, null may be meant.
 */
export function dropNulls(params: unknown): void {
  if (typeof params !== "object" || params === null) return;
  const fields = params as Record<string, unknown>;
  for (const name in fields) if (fields[name] === null) delete fields[name];
  if (fields.name === WAIT_TOOL) dropNulls(fields.arguments);
}
