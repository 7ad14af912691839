import type { Core } from "../core.ts";
import type { AccessCheck } from "../feed/access/check.ts";
import { scopeEntries } from "../source/catalog.ts";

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
