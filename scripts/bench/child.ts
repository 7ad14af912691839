import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";

/** A clock that all processes on one machine share. */
export function nowMs(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

/** In a child: makes these functions callable by the parent, one call at a time. */
export function answerParent(functions: Record<string, (...args: never[]) => unknown>): void {
  process.on("message", async ([name, ...args]: [string, ...never[]]) =>
    process.send?.([await functions[name]?.(...args)]),
  );
  process.on("disconnect", () => process.exit());
  process.send?.([]);
}

export interface Child {
  process: ChildProcess;
  call<Result>(name: string, ...args: unknown[]): Promise<Result>;
}

export async function startChild(name: string, args: string[], env: NodeJS.ProcessEnv): Promise<Child> {
  const child = fork(new URL(`processes/${name}.ts`, import.meta.url), args, { env });
  const answer = async () => (await once(child, "message", { signal: AbortSignal.timeout(300_000) }))[0][0];
  await answer();
  return {
    process: child,
    call(...message) {
      child.send(message);
      return answer();
    },
  };
}
