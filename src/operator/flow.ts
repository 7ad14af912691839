// Whether a type's changes become events, and whether those are let through. `why` and the overview both say this.
import { HOLD_CAUSES } from "../detect/record/holds.ts";
import { DAY } from "../runtime/clock.ts";
import { counted, type Finding, hint, ok, problem, when } from "./finding.ts";
import type { TypeHealth } from "./health.ts";
import { hookFindings } from "./hook-calls.ts";
import type { Filter } from "./query.ts";
import { floodRemedy, SEE_REJECTED } from "./remedies.ts";

/** A finding as the overview shows it. */
export interface Concern extends Finding {
  /** The admin page's list of the rows that it counts. */
  rows?: ["deliveries" | "subscriptions" | "events" | "rejected" | "calls" | "people", Filter];
  /** A word or two, for its event type's row in the table. */
  label?: string;
}

export function* flowFindings(health: TypeHealth, now: number): Iterable<Concern> {
  const { name: event, sweep, hook, lastEventAt, rejected, pausedAt, hold } = health;
  if (sweep) yield { ...sweepFinding(event, sweep, now), label: sweep.state };
  if (hook) yield* hookFindings(hook, now);
  if (rejected) {
    const { count, reason, foundAt } = rejected;
    const text = `${counted(count, "row")} could not become ${event}, and went to nobody: ${reason}.`;
    // Once a later row has become an event, the type as a whole works.
    const finding = (foundAt >= (lastEventAt ?? 0) ? problem : hint)("row", text, SEE_REJECTED);
    yield {
      ...finding,
      label: counted(count, "rejected row"),
      rows: ["rejected", { event, since: now - DAY }],
    };
  }
  if (pausedAt !== undefined) {
    const text = `${event} was paused ${when(pausedAt, now)}. Its events reach nobody.`;
    yield { ...problem("paused", text, floodRemedy(event)), label: "paused" };
  }
  if (hold) {
    const text = `${event} has ${counted(hold.count, "event")} held, the first ${when(hold.since, now)}: ${HOLD_CAUSES[hold.reason]}.`;
    const finding = hint("held", text, floodRemedy(event, "--held "));
    yield {
      ...finding,
      label: `${hold.count.toLocaleString("en")} held`,
      rows: ["events", { event, state: "held" }],
    };
  }
}

function sweepFinding(name: string, sweep: NonNullable<TypeHealth["sweep"]>, now: number): Finding {
  const { state, error, succeededAt } = sweep;
  const worked = succeededAt === null ? "It has never worked." : `It last worked ${when(succeededAt, now)}.`;
  const fault = (text: string, remedy: string) => problem("sweep", `Looking for ${name} ${text}`, remedy);
  return {
    ok: ok("sweep", `Sweeps work. ${worked}`),
    failing: fault(`fails: ${error}. ${worked}`, 'Run "wakeline check".'),
    stalled: fault(`has stalled. ${worked}`, "The app's database may hang, or the query be very slow."),
    starting: fault(
      "has not finished once.",
      "Wait. The first sweep notes the rows that exist, and sends nothing.",
    ),
  }[state];
}
