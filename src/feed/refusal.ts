import type { z } from "zod";

export type RefusalKind =
  "invalidParams" | "notFound" | "forbidden" | "resourceExhausted" | "unsupported" | "callbackEndpointError";

/** A definite no, in words that are safe to show the caller. Its numeric code depends on the kind of client. */
export class Refusal extends Error {
  override name = "Refusal";

  constructor(
    readonly kind: RefusalKind,
    message: string,
    readonly data?: Record<string, unknown>,
  ) {
    super(message);
  }
}

/** The host could not answer. That is never a no: whatever depends on the answer waits. */
export class HostUnavailable extends Error {
  override name = "HostUnavailable";

  readonly reason: string = "host_unavailable";

  constructor(cause: unknown, message = "The host app cannot answer right now. Try again shortly.") {
    super(message, { cause });
  }
}

const TOKEN_PROBLEMS = {
  missing: "No token for the app is linked",
  refused: "The app no longer accepts the linked token",
  unreadable: "The server can no longer read the linked token",
  elsewhere: "The token was linked at another address of the app",
};

/** The app cannot be asked as this person until they link a token. Their events wait, and nobody else's. */
export class NotLinked extends HostUnavailable {
  override name = "NotLinked";
  override readonly reason = "account_not_linked";

  constructor(token: keyof typeof TOKEN_PROBLEMS, linkUrl: string) {
    const problem = TOKEN_PROBLEMS[token];
    super(
      problem,
      `${problem}. Ask the user to open ${linkUrl} and link their account there. Their events wait until then.`,
    );
  }
}

/** A rejection handler that turns a HostUnavailable into `instead`. */
export function ifUnanswered<Value>(instead: Value): (error: unknown) => Value {
  return (error) => {
    if (error instanceof HostUnavailable) return instead;
    throw error;
  };
}

export function invalidParams(field: string, problem: string): Refusal {
  return new Refusal("invalidParams", `Invalid ${field}: ${problem}`, { field });
}

export function notAMember(): Refusal {
  return new Refusal("forbidden", "This account is no longer a member", { reason: "not_a_member" });
}

export function connectionEnded(): Refusal {
  return new Refusal("forbidden", "This connection has been ended", { reason: "connection_ended" });
}

/** Also for an event that exists but is not offered to the caller, so that the two cannot be told apart. */
export function noSuchEvent(name: string): Refusal {
  return new Refusal("notFound", `There is no event named "${name.slice(0, 128)}"`, { kind: "event" });
}

export function overLimit(limit: string, max: number, message: string): Refusal {
  return new Refusal("resourceExhausted", message, { limit, max });
}

/** The first thing that zod found wrong, with the path of the field. */
export function firstIssue(error: z.ZodError, under: PropertyKey[] = []): [field: string, problem: string] {
  const issue = error.issues[0] as z.core.$ZodIssue;
  const unknown = issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : [];
  const field = [...under, ...issue.path, ...unknown].map(String).join(".");
  return [field.slice(0, 200), unknown.length > 0 ? "there is no such field" : issue.message];
}

export function parseParams<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  ...under: string[]
): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const [field, problem] = firstIssue(parsed.error, under);
  throw invalidParams(field || "params", problem);
}
