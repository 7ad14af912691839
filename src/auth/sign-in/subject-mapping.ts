import type { SubjectMapping } from "../../config/auth.ts";
import type { Ask } from "../../feed/access/check.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { Row, Source } from "../../source/contract.ts";
import { idText } from "../../source/ids.ts";
import type { SqlSource } from "../../source/sql/source.ts";

/** An identity's claims → the host's user id, if they name exactly one. Throws HostUnavailable if the host cannot say. */
export type MapSubject = (claims: Record<string, unknown>) => Promise<string | undefined>;

export function subjectMapper(
  key: string,
  { claim, subjectQuery }: SubjectMapping,
  source: Source & Partial<Pick<SqlSource, "lookUp">>,
  ask: Ask,
): MapSubject {
  const lookUp = source.lookUp?.bind(source);
  if (subjectQuery && !lookUp) throw new UsageError(`${key}.subjectQuery: only a SQL source can run it`);

  return async (claims) => {
    if (isUnverified(claim, claims)) return undefined;
    const value = idText(claims[claim]) || undefined;
    if (!value || !subjectQuery || !lookUp) return value;
    const subjects = await ask(async () => (await lookUp(subjectQuery, value)).map(subjectIn));
    return new Set(subjects).size === 1 ? subjects[0] : undefined;
  };
}

/** Many providers let people type in any address, somebody else's included. Some send "true" as text. */
export function isUnverified(claim: string, { email_verified }: Record<string, unknown>): boolean {
  return claim === "email" && email_verified !== true && email_verified !== "true";
}

function subjectIn(row: Row): string | undefined {
  const column = Object.keys(row).find((name) => name.toLowerCase() === "subject");
  if (!column) throw new Error("subjectQuery must return a column named subject");
  return idText(row[column]) || undefined;
}
