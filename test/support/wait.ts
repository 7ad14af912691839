import { setTimeout as sleep } from "node:timers/promises";

/** Waits for `check` to return something truthy. The deadline only keeps a broken test from hanging. */
export async function until<T>(check: () => T | Promise<T>, what = String(check), deadlineMs = 60_000) {
  const deadline = performance.now() + deadlineMs;
  while (performance.now() < deadline) {
    const value = await check();
    if (value) return value;
    await sleep(10);
  }
  throw new Error(`Never happened: ${what}`);
}
