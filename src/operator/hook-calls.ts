import type { HookOutcome } from "../detect/record/hooks.ts";
import { DAY } from "../runtime/clock.ts";
import type { Store } from "../store/store.ts";
import { counted, type Finding, hint, ok, problem, when } from "./finding.ts";

const MISSED =
  "What a call brings is missed if it is refused or finds Wakeline stopped, unless the app sends it again.";

/** Each outcome in words. Those of a call that was refused have a remedy. */
const OUTCOMES: Record<HookOutcome, [words: string, remedy?: string]> = {
  recorded: ["made events"],
  repeated: ["came again"],
  unmatched: ["matched no event type"],
  rejected: ["did not fit"],
  unsigned: ["had no signature", 'Give the app the secret, and see that "verify" names its scheme.'],
  wrong_signature: ["had a wrong signature", "See that the app has this secret, and sends JSON."],
  stale: ["had a time over five minutes off", "Set both machines' clocks."],
  unreadable: ["had no JSON", "Have the app send application/json."],
  over_limit: ["had too large a body, or came with too many at once", "Have the app send less."],
};

/** `calledAt` is when a call was last taken. */
export function hookHealth(store: Store, name: string) {
  const calls = store.table("hookCalls").all({ hook: name }, "lastAt").reverse();
  const taken = calls.filter(({ outcome }) => !OUTCOMES[outcome][1]);
  return { name, calls, taken, calledAt: taken[0]?.lastAt ?? null };
}

/** When a hook last called, and what was refused. */
export function* hookFindings(health: ReturnType<typeof hookHealth>, now: number): Iterable<Finding> {
  const { name, calls, taken, calledAt } = health;
  const tally = taken.map(({ outcome, count }) => `${count} ${OUTCOMES[outcome][0]}`).join(", ");
  yield calledAt === null
    ? hint("hook", `No call of the hook ${name} has been taken yet.`, `Have the app post to /hooks/${name}.`)
    : ok("hook", `The hook ${name} last called ${when(calledAt, now)}. Of its calls, ${tally}. ${MISSED}`);
  for (const { outcome, count, lastAt } of calls) {
    const [why, remedy] = OUTCOMES[outcome];
    if (!remedy) continue;
    const text = `The hook ${name} refused ${counted(count, "call")} that ${why}, the last ${when(lastAt, now)}.`;
    const isRecent = now - lastAt < DAY;
    // A stranger's call is refused too, so a refusal is a fault only if no call has been taken since.
    if (calledAt === null || (isRecent && lastAt > calledAt))
      yield problem("hook", text, `${remedy} ${MISSED}`);
    else yield isRecent ? hint("hook", text, MISSED) : ok("hook", text);
  }
}
