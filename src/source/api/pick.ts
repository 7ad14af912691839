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

/** The part of an answer that an expression names, or undefined if that is nothing, null, false or an empty list. */
export async function pick(expression: string, answer: unknown, variables: Row = {}): Promise<unknown> {
  const part = await compiled
    .memo(expression)
    .evaluate(answer, variables)
    // Its own errors are no Errors, and may quote the answer.
    .catch(({ code }: jsonata.JsonataError) =>
      Promise.reject(new Error(`"${expression}" fails on the answer (${code})`)),
    );
  // The objects that JSONata builds have no prototype, and its lists carry marks of its own.
  const plain = JSON.parse(JSON.stringify(part) ?? "null");
  return plain === null || plain === false || (Array.isArray(plain) && plain.length === 0)
    ? undefined
    : plain;
}
