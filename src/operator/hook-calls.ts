import type { HookCalls, HookOutcome } from "../detect/record/hooks.ts";
import { DAY } from "../runtime/clock.ts";
import { counted, type Finding, hint, ok, problem, when } from "./finding.ts";

const MISSED =
  "What a call brings is missed if it is refused or finds Wakeline stopped, unless the app sends it again.";

const TAKEN: Partial<Record<HookOutcome, string>> = {
  recorded: "made events",
  repeated: "came again",
  unmatched: "matched no event type",
  rejected: "did not fit",
};

const REFUSED: Partial<Record<HookOutcome, [why: string, remedy: string]>> = {
  unsigned: ["had no signature", 'Give the app the secret, and see that "verify" names its scheme.'],
  wrong_signature: ["had a wrong signature", "See that the app has this secret, and sends JSON."],
  stale: ["had a time over five minutes off", "Set both machines' clocks."],
  unreadable: ["was not JSON", "Have the app send application/json."],
  over_limit: ["was too large, or one of too many at once", "Have the app send less."],
};

/** `all` has the latest first. `calledAt` is when a call was last taken. */
export function hookHealth(name: string, all: HookCalls[]) {
  const calls = all.filter(({ hook }) => hook === name);
  return { name, calls, calledAt: calls.find(({ outcome }) => outcome in TAKEN)?.lastAt ?? null };
}

type HookHealth = ReturnType<typeof hookHealth>;

/** When a hook last called, and what was refused. */
export function* hookFindings({ name, calledAt, calls }: HookHealth, now: number): Iterable<Finding> {
  const taken = calls.flatMap(({ outcome, count }) => (TAKEN[outcome] ? `${count} ${TAKEN[outcome]}` : []));
  const tally = `Of its calls, ${taken.join(", ")}. ${MISSED}`;
  yield calledAt === null
    ? hint("hook", `No call of the hook ${name} has been taken yet.`, `Have the app post to /hooks/${name}.`)
    : ok("hook", `The hook ${name} last called ${when(calledAt, now)}. ${tally}`);
  for (const { outcome, count, lastAt } of calls) {
    const [why, remedy] = REFUSED[outcome] ?? [];
    if (!why) continue;
    const text = `The hook ${name} refused ${counted(count, "call")} that ${count > 1 ? why.replace("was", "were") : why}, the last ${when(lastAt, now)}.`;
    const isRecent = now - lastAt < DAY;
    // A stranger's call is refused too, so a refusal is a fault only if no call has been taken since.
    if (calledAt === null || (isRecent && lastAt > calledAt))
      yield problem("hook", text, `${remedy} ${MISSED}`);
    else yield isRecent ? hint("hook", text, MISSED) : ok("hook", text);
  }
}
