import { childOf } from "../../runtime/outline.ts";
import type { Row } from "../contract.ts";
import { evaluate, nodesOf, syntaxOf } from "./expression.ts";

/** The variables that an expression expects to be given: those that it neither calls nor binds itself. */
export function variablesIn(expression: string): string[] {
  const code = expression.replace(/'[^']*'|"[^"]*"/g, "");
  const bound = code.match(/\$\w+\s*:=|[@#]\s*\$\w+|function\s*\([^)]*/g) ?? [];
  const namesIn = (text: string): string[] => text.match(/(?<=\$)\w+/g) ?? [];
  const own = namesIn(bound.join(" "));
  return namesIn(code.replace(/\$\w+\s*\(/g, "")).filter((name) => !own.includes(name));
}

/** The part of an answer that an expression names, or undefined if that is nothing, null, false, `[]` or `{}`. */
export async function pick(expression: string, answer: unknown, variables: Row = {}): Promise<unknown> {
  const part = await pickOrEmptyList(expression, answer, variables);
  return isEmptyList(part) ? undefined : part;
}

/** The same, but a list with nothing in it is `[]`, as a search with no hits is. */
export async function pickOrEmptyList(expression: string, answer: unknown, variables: Row): Promise<unknown> {
  const part = await evaluate(expression, answer, variables);
  if (part === undefined) return isListOfNothing(expression, answer) ? [] : undefined;
  const isNothing =
    part === null ||
    part === false ||
    (part instanceof Object && !Array.isArray(part) && Object.keys(part).length === 0);
  return isNothing ? undefined : part;
}

export function isEmptyList(value: unknown): boolean {
  return Array.isArray(value) && value.length === 0;
}

// JSONata gives nothing for `hits.title` where there are no hits, and that means an empty list. A path with a filter,
// such as `hits[id = 7]`, means that an item is missing, unless it asks for a list with [].
function isListOfNothing(expression: string, answer: unknown): boolean {
  const path = syntaxOf(expression);
  const filters = nodesOf(path.steps?.map((step) => [step.stages, childOf(step, "predicate")])).some(
    ({ type }) => String(type) === "filter",
  );
  const asksForList = childOf(path, "keepSingletonArray") === true;
  const list = path.steps && listAt(expression, answer);
  return list !== undefined && (asksForList || (!filters && list.length === 0));
}

/** The first list on an expression's path through an answer, before any filter. */
export function listAt(expression: string, answer: unknown): unknown[] | undefined {
  let part = answer;
  for (const { type, value } of syntaxOf(expression).steps ?? []) {
    if (type === "name" && !Array.isArray(part)) part = childOf(part, value);
  }
  return Array.isArray(part) ? part : undefined;
}
