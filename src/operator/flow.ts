import { HOLD_CAUSES } from "../detect/record/holds.ts";
import { counted, type Finding, hint, ok, problem, when } from "./finding.ts";
import type { EventHealth } from "./health.ts";
import { hookFindings } from "./hook-calls.ts";
import { MEND_ROW } from "./remedies.ts";

/** Whether a type's changes become events, and those are let through. `why` and the overview say it alike. */
export function* flowFindings(event: EventHealth, now: number): Iterable<Finding> {
  const { name, mode, state, error, sweptAt, lastEventAt, invalidRows, invalidAt, pausedAt, hold } = event;
  const worked = sweptAt === null ? "It has never worked." : `It last worked ${when(sweptAt, now)}.`;
  const sweeps = {
    ok: ok("sweep", `Sweeps work. ${worked}`),
    failing: problem("sweep", `Looking for ${name} fails: ${error}. ${worked}`, 'Run "wakeline check".'),
    stalled: problem(
      "sweep",
      `Looking for ${name} has stalled. ${worked}`,
      "The app's database may hang, or the query be very slow.",
    ),
    starting: problem(
      "sweep",
      `The first look for ${name} has not finished.`,
      "Wait for it. It notes the rows that exist, and sends nothing.",
    ),
  };
  if (mode !== "pushed") yield sweeps[state];
  if (event.hook) yield* hookFindings(event.hook, now);
  if (invalidAt !== null) {
    const text = `${counted(invalidRows, "row")} could not become ${name}, and went to nobody: ${event.invalidReason}.`;
    // Once a later row has become an event, the type as a whole works.
    yield (invalidAt >= (lastEventAt ?? 0) ? problem : hint)("row", text, MEND_ROW);
  }
  const choice = (flag: string): string =>
    `"wakeline release ${name}" sends them, and "wakeline discard ${flag}${name}" drops them.`;
  if (pausedAt !== undefined)
    yield problem(
      "paused",
      `${name} was paused ${when(pausedAt, now)}. Its events reach nobody.`,
      choice(""),
    );
  if (hold) {
    const text = `${name} has ${counted(hold.count, "event")} held, the first ${when(hold.since, now)}: ${HOLD_CAUSES[hold.reason]}.`;
    yield problem("held", text, choice("--held "));
  }
}
