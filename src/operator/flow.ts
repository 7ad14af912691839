// Whether a type's changes become events, and whether those are let through. `why` and the overview both say this.
import { HOLD_CAUSES } from "../detect/record/holds.ts";
import { counted, type Finding, hint, ok, problem, when } from "./finding.ts";
import type { EventHealth } from "./health.ts";
import { hookFindings } from "./hook-calls.ts";
import { floodRemedy, SEE_REJECTED } from "./remedies.ts";

export function* flowFindings(health: EventHealth, now: number): Iterable<Finding> {
  const { name, sweep, hook, lastEventAt, rejected, pausedAt, hold } = health;
  if (sweep) yield sweepFinding(name, sweep, now);
  if (hook) yield* hookFindings(hook, now);
  if (rejected) {
    const text = `${counted(rejected.count, "row")} could not become ${name}, and went to nobody: ${rejected.reason}.`;
    // Once a later row has become an event, the type as a whole works.
    yield (rejected.foundAt >= (lastEventAt ?? 0) ? problem : hint)("row", text, SEE_REJECTED);
  }
  if (pausedAt !== undefined) {
    const text = `${name} was paused ${when(pausedAt, now)}. Its events reach nobody.`;
    yield problem("paused", text, floodRemedy(name));
  }
  if (hold) {
    const text = `${name} has ${counted(hold.count, "event")} held, the first ${when(hold.since, now)}: ${HOLD_CAUSES[hold.reason]}.`;
    yield problem("held", text, floodRemedy(name, "--held "));
  }
}

function sweepFinding(name: string, sweep: NonNullable<EventHealth["sweep"]>, now: number): Finding {
  const { state, error, succeededAt } = sweep;
  const worked = succeededAt === null ? "It has never worked." : `It last worked ${when(succeededAt, now)}.`;
  if (state === "ok") return ok("sweep", `Sweeps work. ${worked}`);
  const faults = {
    failing: [`fails: ${error}. ${worked}`, 'Run "wakeline check".'],
    stalled: [`has stalled. ${worked}`, "The app's database may hang, or the query be very slow."],
    starting: [
      "has not finished once.",
      "Wait for the first sweep. It notes the rows that exist, and sends nothing.",
    ],
  } as const;
  const [text, remedy] = faults[state];
  return problem("sweep", `Looking for ${name} ${text}`, remedy);
}
