import jsonata from "jsonata";
import { LRUCache } from "lru-cache";
import type { Row } from "../contract.ts";

const compiled = new LRUCache<string, jsonata.Expression>({ max: 500, memoMethod: (text) => jsonata(text) });

/** What is wrong with a JSONata expression, if anything. */
export function pickProblem(expression: string): string | undefined {
  try {
    compiled.memo(expression);
    return undefined;
  } catch (error) {
    return `is not a JSONata expression: ${(error as jsonata.JsonataError).message}`;
  }
}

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
  const part = await compiled
    .memo(expression)
    .evaluate(answer, variables)
    // Its own errors are no Errors, and may quote the answer.
    .catch(({ code }: jsonata.JsonataError) =>
      Promise.reject(new Error(`"${expression}" fails on the answer (${code})`)),
    );
  // The objects that JSONata builds have no prototype, and its lists carry marks of its own.
  const json = JSON.stringify(part) ?? "null";
  return ["null", "false", "[]", "{}"].includes(json) ? undefined : JSON.parse(json);
}
