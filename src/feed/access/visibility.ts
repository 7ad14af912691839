// Whether a person's scopes let them see an event's row as things stand. They must hold the scope that the event was
// recorded in, and the scope that its row is in now, or was last seen in if it is gone.
import type { EventKind } from "../../source/catalog.ts";
import type { Subject } from "../../source/contract.ts";
import { goesTo, type LoggedEvent } from "../event.ts";
import { keptBy, withOnly } from "../values.ts";
import type { Access } from "./access.ts";
import { type AccessCheck, needsOfScope, recordedNeeds } from "./check.ts";

/**
 * The events that a subject's scopes let them see now. One whose values a late yes has left out gets back those that its
 * row still has. The scopes are asked before and after the rows are read, and the last check is returned too.
 */
export async function keepVisible(
  access: Access,
  check: AccessCheck,
  subject: Subject,
  kind: EventKind,
  events: LoggedEvent[],
): Promise<{ visible: LoggedEvent[]; latest: AccessCheck }> {
  const theirs = events.filter((event) => goesTo(kind, subject, event));
  const held = await check.keepHeld(subject, theirs, (event) => recordedNeeds(kind, event));
  // A row that vouches for values must be read between the two answers, so it comes from no shared round.
  const unvouched = new Set(kind.confirmedBy ? [] : held.filter(({ leftOut }) => leftOut));
  const isRereading = unvouched.size > 0;
  if (held.length === 0 || (kind.scope === "everyone" && !isRereading))
    return { visible: held, latest: check };

  const presentOf = await (isRereading ? access.newCheck() : check).presentRows(kind, held);
  const hasReadRows = held.some((event) => presentOf(event));
  const latest = isRereading || (hasReadRows && access.isStale(check)) ? access.newCheck() : check;
  const stillHeld = await latest.keepHeld(subject, held, (event) => {
    const scope = presentOf(event)?.scope;
    return [...recordedNeeds(kind, event), ...(scope ? needsOfScope(kind.scope, scope) : [])];
  });
  const visible = stillHeld.map((event) =>
    unvouched.has(event) ? withOnly(kind, event, keptBy(kind, event, presentOf(event)?.row)) : event,
  );
  return { visible, latest };
}
