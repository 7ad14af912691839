// Evaluates JSONata without holding up the server. JSONata's own `timeout` is looked at only between the steps of an
// expression, and one step can take minutes: a regular expression, or a function such as $distinct. So an expression is
// tried on the main thread only if each of its steps is quick, and only for 20 ms. If it has a slow step, or runs out
// of that time, it goes to another thread, which is ended at the time limit.
//
// Example: `issue.id = $id` takes microseconds. `$distinct(journals.user)` goes to the thread.
import { runInThisContext } from "node:vm";
import type jsonata from "jsonata";
import { LRUCache } from "lru-cache";
import { SECOND } from "../../runtime/clock.ts";
import { unescapeHtml } from "../../runtime/html-text.ts";
import type { Row } from "../contract.ts";
import { type Evaluated, evaluateOnThread, jsonataCode, TIME_LIMIT_MS } from "./expression-thread.ts";

const MAIN_THREAD_MS = 20;
const [TIMED_OUT, THROWN] = ["D1012", "D3137"];

/** The steps, and the functions, whose time grows no faster than their input. */
const QUICK_STEPS = new Set(
  "binary block condition filter function index name number path sort string unary value variable wildcard".split(
    " ",
  ),
);
const QUICK_FUNCTIONS = new Set(
  "boolean contains count error exists join length lowercase not number replace split string substring substringAfter substringBefore toMillis trim type unescapeHtml uppercase".split(
    " ",
  ),
);

/** An expression gave no value. The message holds nothing of the answer. */
export class ExpressionFailure extends Error {
  override name = "ExpressionFailure";

  /** `thrown` is what the expression itself passed to $error(). */
  constructor(
    message: string,
    readonly thrown?: string,
  ) {
    super(message);
  }
}

/** Loaded with the first expression, since a config without an API has none. */
let parse: typeof jsonata | undefined;

const compiled = new LRUCache<string, { parsed: jsonata.Expression; isQuick: boolean }>({
  max: 500,
  memoMethod(text) {
    parse ??= runInThisContext(jsonataCode()) as typeof jsonata;
    const parsed = parse(text, { timeout: MAIN_THREAD_MS });
    return { parsed, isQuick: nodesOf(parsed.ast()).every(isQuick) };
  },
});

/** Throws JSONata's error for a text that is no expression. */
export function syntaxOf(expression: string): jsonata.ExprNode {
  return compiled.memo(expression).parsed.ast();
}

/** Every part of an expression's syntax. */
export function nodesOf(node: unknown): jsonata.ExprNode[] {
  if (typeof node !== "object" || node === null) return [];
  return [...("type" in node ? [node as jsonata.ExprNode] : []), ...Object.values(node).flatMap(nodesOf)];
}

/** An expression's value, as plain JSON. Throws an ExpressionFailure. */
export async function evaluate(expression: string, input: unknown, variables: Row = {}): Promise<unknown> {
  const { parsed, isQuick } = compiled.memo(expression);
  let result: Evaluated | undefined;
  if (isQuick)
    result = await parsed.evaluate(input, { ...variables, unescapeHtml }).then(
      // The objects that JSONata builds have no prototype, and its lists carry marks of its own.
      (value) => ({ json: JSON.stringify(value) }),
      (error: jsonata.JsonataError) => (error.code === TIMED_OUT ? undefined : error),
    );
  result ??= await evaluateOnThread(expression, input, variables);
  if (!result)
    throw new ExpressionFailure(
      `"${expression}" takes more than ${TIME_LIMIT_MS / SECOND} seconds on this answer`,
    );
  if ("json" in result) return result.json && JSON.parse(result.json);
  // JSONata's messages may quote the answer.
  if (result.code === THROWN)
    throw new ExpressionFailure(`"${expression}" calls $error() on the answer`, result.message);
  throw new ExpressionFailure(`"${expression}" fails on the answer (${result.code ?? "it gives no JSON"})`);
}

function isQuick({ type, value, procedure }: jsonata.ExprNode): boolean {
  if (type === "function") return QUICK_FUNCTIONS.has(procedure?.value);
  // A range makes a list of any length, and $$ can put the whole answer into each item of a result.
  return (
    QUICK_STEPS.has(type) && !(type === "binary" && value === "..") && !(type === "variable" && value === "$")
  );
}
