import type { Connection } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import type { AccessCheck } from "../../feed/access/check.ts";
import type { Member } from "../../feed/access/holder.ts";
import type { Verdict } from "../../feed/access/verdicts.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import { SECOND } from "../../runtime/clock.ts";
import type { Subject } from "../../source/contract.ts";
import { probe } from "../check/probe.ts";
import type { FindDelivery } from "../deliveries.ts";
import type { Finding } from "../finding.ts";
import type { HealthParts } from "../health.ts";

export const HOST_DOWN = {
  step: "host",
  fails: "The host cannot say who may see what",
  remedy: 'Deliveries wait, and nothing is lost. Run "wakeline check" to see which query fails.',
  patienceMs: 5 * SECOND,
};

type People = Pick<Core, "connections" | "accounts" | "approvals" | "watchList">;
export type Parts = HealthParts & People & Pick<Core, "access" | "api" | "readers" | "verdicts" | "withheld">;

/** A question about one person, or about workspace keys. */
export interface Inquiry extends Parts {
  subject: Subject;
  now: number;
  host: HostAnswers;
}

/** What holds today for the person as a whole. */
export interface Person {
  /** Undefined if the host says that there is none, or does not say. */
  member?: Member;
  /** The connections that could be receiving something. */
  usable: Connection[];
  /** Whether the app accepts their login, where it has an API. */
  account?: Finding;
}

export interface Evidence extends Inquiry, Person {
  /** Read before any subscription, so an event up to here is in a backlog, has an attempt, or was not owed. */
  queuedThrough: number;
  findDelivery: FindDelivery;
  verdictOn(event: Pick<LoggedEvent, "name" | "seq">): Verdict;
}

/** Asks the host, until it first fails. */
export class HostAnswers {
  failed: Finding | undefined;
  readonly #check: AccessCheck;

  constructor(private readonly parts: Pick<Parts, "access">) {
    this.#check = parts.access.newCheck();
  }

  /** Undefined if the host gives no answer, which a caller must not treat as a refusal. */
  async ask<Answer>(question: (check: AccessCheck) => Promise<Answer>): Promise<Answer | undefined> {
    if (this.failed) return undefined;
    const { value, failed } = await probe(this.parts, HOST_DOWN, () => question(this.#check));
    this.failed = failed;
    return value;
  }
}
