import { once } from "node:events";
import { Worker } from "node:worker_threads";
import pLimit from "p-limit";
import { MINUTE, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { unescapeHtml } from "../../runtime/html-text.ts";
import type { Row } from "../contract.ts";
import { jsonataText } from "./jsonata-text.ts";

export const TIME_LIMIT_MS = 2 * SECOND;
const IDLE_MS = MINUTE;

/** A value as JSON text, or JSONata's own error. */
export type Evaluated = { json: string | undefined } | { code?: string; message: string };

const SCRIPT = `
  const { parentPort } = require("node:worker_threads");
  parentPort.on("message", ({ expression, input, variables }) =>
    jsonata(expression).evaluate(input, { ...variables, unescapeHtml: ${unescapeHtml} })
      .then((value) => ({ json: JSON.stringify(value) }))
      .catch(({ code, message }) => ({ code, message }))
      .then((reply) => parentPort.postMessage(reply)));
  parentPort.postMessage("ready");`;

const oneAtATime = pLimit(1);
let thread: Worker | undefined;
let retirement: NodeJS.Timeout | undefined;

/** JavaScript whose value is the `jsonata` function. */
export function jsonataCode(): string {
  return `(function (module, exports) {${jsonataText()}\n;return module.exports})({}, {})`;
}

/** Evaluates an expression on a thread of its own. If that takes too long, it ends the thread and returns undefined. */
export function evaluateOnThread(
  expression: string,
  input: unknown,
  variables: Row,
): Promise<Evaluated | undefined> {
  return oneAtATime(async () => {
    clearTimeout(retirement);
    let reply: Evaluated | undefined;
    try {
      thread ??= await start();
      thread.postMessage({ expression, input, variables });
      [reply] = (await within(TIME_LIMIT_MS, once(thread, "message"))) ?? [];
      return reply;
    } finally {
      if (reply) retirement = setTimeout(end, IDLE_MS).unref();
      else end();
    }
  });
}

async function start(): Promise<Worker> {
  const worker = new Worker(`const jsonata = ${jsonataCode()};${SCRIPT}`, { eval: true, execArgv: [] });
  // Whoever awaits a reply hears of an error. One that comes after the time limit concerns nobody.
  worker.on("error", () => {});
  await once(worker, "message");
  worker.unref();
  return worker;
}

function end(): void {
  void thread?.terminate();
  thread = undefined;
}
