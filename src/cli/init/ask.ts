import { createInterface } from "node:readline/promises";
import { UsageError } from "../../runtime/errors.ts";

/** Whether there is a person to ask. In a script, nothing may wait for one. */
export function canAsk(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}

/** The answer, or undefined if it is empty or there is nobody to ask. */
export async function ask(question: string): Promise<string | undefined> {
  if (!canAsk()) return undefined;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const ended = new Promise<undefined>((resolve) => terminal.on("close", () => resolve(undefined)));
  const answer = await Promise.race([terminal.question(`${question}\n> `), ended]).catch(() => undefined);
  terminal.close();
  if (answer === undefined) throw new UsageError("\nNothing was written.");
  return answer.trim() || undefined;
}
