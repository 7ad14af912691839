import type { Connection } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import type { AccessCheck, Member } from "../../feed/access/check.ts";
import { HostUnavailable } from "../../feed/refusal.ts";
import { SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import type { Subject } from "../../source/contract.ts";
import type { FindDelivery } from "../deliveries.ts";
import { type Finding, reasonOf } from "../finding.ts";
import type { HealthParts } from "../health.ts";

/** How long one question to the host may take. */
export const PATIENCE_MS = 5 * SECOND;

type People = Pick<Core, "connections" | "accounts" | "approvals" | "watchList">;
export type Parts = HealthParts & People & Pick<Core, "access" | "api" | "readers" | "verdicts" | "withheld">;

/** A question about one person, or about workspace keys. */
export interface Inquiry extends Parts {
  subject: Subject;
  now: number;
  host: HostAnswers;
}

/** An inquiry, with what holds for the person as a whole. */
export interface Evidence extends Inquiry {
  /** Undefined if the host says that there is none, or does not say. */
  member?: Member;
  /** The connections that could be receiving something. */
  usable: Connection[];
  /** Whether the app accepts their login, where it has an API. */
  account?: Finding;
  /** Read before any subscription, so an event up to here is in a backlog, has an attempt, or was not owed. */
  queuedThrough: number;
  findDelivery: FindDelivery;
}

/** Asks the host, and remembers its first failure. After a question that hangs, it asks no more. */
export class HostAnswers {
  error: string | undefined;
  #isHung = false;

  constructor(private readonly check: AccessCheck) {}

  /** Undefined if the host gives no answer, which a caller must not treat as a refusal. */
  async ask<Answer extends {}>(question: (check: AccessCheck) => Promise<Answer>) {
    if (this.#isHung) return undefined;
    try {
      const answer = await within(PATIENCE_MS, question(this.check));
      this.#isHung = answer === undefined;
      if (this.#isHung) this.error ??= `no answer came in ${PATIENCE_MS / SECOND} seconds`;
      return answer;
    } catch (error) {
      if (!(error instanceof HostUnavailable)) throw error;
      this.error ??= reasonOf(error);
    }
  }
}
