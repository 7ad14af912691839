import type { Approval } from "../auth/approvals.ts";
import { connectionEnded } from "../feed/refusal.ts";
import { type Clock, MINUTE, SECOND } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { failureOf } from "./result.ts";
import type { Toolbox } from "./toolbox.ts";
import type { Records } from "./writer.ts";

const MIN_PAUSE_MS = 2 * SECOND;
const MAX_PAUSE_MS = 5 * MINUTE;

/**
 * In the server: sends the calls that were approved, each connection's in the order that they were made. Each is checked
 * anew, as if it were made now. One that the app cannot take yet is tried again until it expires.
 */
export class ApprovedCalls {
  /** By connection. */
  readonly #sending = new Map<string, Promise<void>>();
  readonly #pausedUntil = new Map<string, number>();
  #isStopped = false;

  constructor(private readonly parts: Records & { toolbox: Toolbox; clock: Clock }) {}

  /** Starts on all that is due, and resolves once the calls of `awaited`, a connection, have been tried. */
  async sendDue(awaited?: string): Promise<void> {
    const { approvals, logger } = this.parts;
    if (awaited) this.#pausedUntil.delete(awaited);
    for (const { connectionId } of this.#isStopped ? [] : approvals.due()) {
      if (this.#sending.has(connectionId)) continue;
      const sending = this.#sendAllOf(connectionId)
        .catch((error) =>
          logger.error({ error: messageOf(error) }, "cannot send an approved call; trying again"),
        )
        .finally(() => this.#sending.delete(connectionId));
      this.#sending.set(connectionId, sending);
    }
    if (awaited) await this.#sending.get(awaited);
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await Promise.all(this.#sending.values());
  }

  async #sendAllOf(connectionId: string): Promise<void> {
    const { approvals, clock } = this.parts;
    if ((this.#pausedUntil.get(connectionId) ?? 0) > clock.now()) return;
    this.#pausedUntil.delete(connectionId);
    while (!this.#isStopped) {
      const next = approvals.due().find((one) => one.connectionId === connectionId);
      if (!next) return;
      await this.#send(next);
      if (approvals.find(next.id)?.outcome !== "waiting") continue;
      const pauseMs = Math.min(MIN_PAUSE_MS + (clock.now() - (next.approvedAt ?? 0)) / 4, MAX_PAUSE_MS);
      return void this.#pausedUntil.set(connectionId, clock.now() + pauseMs);
    }
  }

  async #send(approval: Approval): Promise<void> {
    const { store, findCaller, toolCalls, toolbox } = this.parts;
    const { callId, connectionId, outcome, detail } = approval;
    if (outcome === "expired")
      return void (await store.commit(() => toolCalls.move(callId, "waiting", { outcome, detail })));
    try {
      const caller = findCaller(connectionId);
      if (!caller) throw connectionEnded();
      await toolbox.callApproved(caller, approval);
    } catch (error) {
      const failure = failureOf(error);
      const state = { ...failure, detail, outcome: failure.mayPass ? "waiting" : failure.outcome } as const;
      await store.commit(() => toolCalls.move(callId, "waiting", state));
    }
  }
}
