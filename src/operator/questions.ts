import type { Core } from "../core.ts";
import { askApp } from "../feed/access/ask-app.ts";
import type { AccessCheck } from "../feed/access/check.ts";
import { keepVisible } from "../feed/access/visibility.ts";
import type { LoggedEvent } from "../feed/event.ts";
import { HostUnavailable } from "../feed/refusal.ts";
import { withOnly } from "../feed/values.ts";
import type { Login } from "../source/api/contract.ts";
import { type EventKind, scopeEntries } from "../source/catalog.ts";
import type { Subject } from "../source/contract.ts";

/** An id that fits an integer or a text column, and that no host is likely to have given out. */
export const NOBODY = "2147480013";

/** Every question that access depends on, by its key in the config. Asking them shows whether they still run. */
export function accessQuestions(
  { source, catalog }: Core,
  check: AccessCheck,
  subject: string,
): Map<string, () => Promise<unknown>> {
  const questions = new Map<string, () => Promise<unknown>>();
  const addScope = (scope: string): unknown =>
    questions.set(`scopes.${scope}`, () => check.keepHeld(subject, [NOBODY], (id) => [[scope, id]]));

  if (source.isMember) questions.set("member", () => check.member(subject));
  for (const list of ["events", "tools"] as const) {
    for (const [name, guarded] of catalog[list]) {
      for (const [scope] of scopeEntries(guarded.scope)) addScope(scope);
      if (guarded.offeredIf)
        questions.set(`${list}.${name}.offeredIf`, () => check.isOffered(subject, guarded));
    }
  }
  for (const { addressee } of catalog.events.values()) if (addressee) addScope(addressee.scope);
  return questions;
}

/** Those of `events` that a person may see today, with the values that they would get. Nothing is sent on it, or recorded. */
export async function visibleToday(
  { api, access, clock }: Core,
  check: AccessCheck,
  { subject, login }: { subject: Subject; login(): Promise<Login> },
  kind: EventKind,
  events: LoggedEvent[],
): Promise<LoggedEvent[]> {
  const { visible } = await keepVisible(access, check, subject, kind, events);
  if (!kind.confirmedBy || visible.length === 0) return visible;
  if (!api || subject === null) return [];
  const asking = { login: await login() };
  const confirmed = visible.map(async (event) => {
    const answer = await askApp({ api, access, clock }, kind, event, asking);
    if ("reason" in answer) throw new HostUnavailable(`${kind.tool}: ${answer.reason}`);
    return answer.type === "yes" ? withOnly(kind, event, answer.shown) : [];
  });
  return (await Promise.all(confirmed)).flat();
}
