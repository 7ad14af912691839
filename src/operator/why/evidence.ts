import type { Core } from "../../core.ts";
import type { AccessCheck, Member } from "../../feed/access/check.ts";
import { HostUnavailable } from "../../feed/refusal.ts";
import { SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import type { Subject } from "../../source/contract.ts";
import { reasonOf } from "../finding.ts";
import { type EventHealth, Health } from "../health.ts";
import { prepareRecords } from "./records.ts";

/** How long one question to the host may take. After one that hangs, no more are asked. */
export const PATIENCE_MS = 5 * SECOND;

/** What `why` may know of one person, or of workspace keys: the store's records, and the host's answers. */
export class Evidence {
  readonly now: number;
  readonly records: ReturnType<typeof prepareRecords>;
  /** Read before any subscription, so an event up to here is in a backlog, has an attempt, or was not owed. */
  readonly queuedThrough: number;
  readonly events: EventHealth[];
  /** Undefined if the host says that there is none, or does not say. */
  member: Member | undefined;
  /** Whether the app has just named them by their token. Its latest refusals are then its word on them. */
  isNamed = false;
  /** Why the first unanswered question was. */
  hostError: string | undefined;
  readonly #check: AccessCheck;
  #isHung = false;

  constructor(
    readonly core: Core,
    readonly subject: Subject,
  ) {
    this.now = core.clock.now();
    this.records = prepareRecords(core.store);
    const health = new Health(core);
    this.queuedThrough = health.queuedThrough();
    this.events = health.events();
    this.#check = core.access.newCheck();
  }

  /** The host's answer, or undefined if it has none. That is never taken for a no. */
  async ask<Result extends {}>(
    question: (check: AccessCheck) => Promise<Result>,
  ): Promise<Result | undefined> {
    if (this.#isHung) return undefined;
    try {
      const answer = await within(PATIENCE_MS, question(this.#check));
      this.#isHung = answer === undefined;
      if (this.#isHung) this.hostError ??= `no answer came in ${PATIENCE_MS / SECOND} seconds`;
      return answer;
    } catch (error) {
      if (!(error instanceof HostUnavailable)) throw error;
      this.hostError ??= reasonOf(error);
      return undefined;
    }
  }
}
