// The one way in which a write leaves, whatever kind of tool makes it.
//
//  1. Its turn is counted (`feed/turns.ts`). If its tool asks first, or agents have answered each other for too long, it
//     is kept for its person to approve, and the agent is told that nothing was done.
//  2. Otherwise, or once approved, it is put on record as "unknown" and then sent. A crash leaves that true, and
//     nothing sends it again.
//  3. Its outcome is recorded, with the ids by which its event will be recognised (`agents/causes.ts`).

import type { Writes } from "../agents/writes.ts";
import { type Approval, type Approvals, MAX_WAITING } from "../auth/approvals.ts";
import type { CallState, ToolCalls } from "../auth/tool-calls.ts";
import { asksFirst, type Caller, type FindCaller, mayCall } from "../feed/caller.ts";
import type { Turn } from "../feed/event.ts";
import { Refusal } from "../feed/refusal.ts";
import type { Turns } from "../feed/turns.ts";
import { messageOf } from "../runtime/errors.ts";
import { toJson } from "../runtime/json.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Timers } from "../runtime/timers.ts";
import { digest } from "../runtime/tokens.ts";
import type { Row } from "../source/contract.ts";
import type { Store } from "../store/store.ts";
import type { Aim } from "./aim.ts";
import { waitsForApproval } from "./approval-tool.ts";
import { answerIn, type CallResult, failureOf, textIn, toolError } from "./result.ts";

const MAX_KEPT_RESULT = 20_000;
const RECORD_AGAIN_MS = 100;
const LOOP_STOPPED = "a loop was stopped: agents keep answering each other, so this write waits for approval";

/** A call that has passed every check. */
export interface ReadyCall {
  /** The arguments as the tool takes them. */
  input: Row;
  /** The arguments that are kept for approval, and checked again then. */
  args: unknown;
  /** The method and path of a request to the app, for the operator. */
  request?: string;
  /** `confirmRight` is to be called just before it is sent, and may throw. */
  run(confirmRight: () => void): Promise<CallResult>;
}

export interface ReadyWrite extends ReadyCall {
  tool: string;
  title: string;
  aim: Aim;
}

/** A write that is on record, and must now be sent. */
interface Begun {
  callId: number;
  writeId: number;
  /** Set if its person has approved it. */
  approvalId?: string;
}

/** What every call is checked against and recorded in. */
export interface Records {
  store: Store;
  findCaller: FindCaller;
  toolCalls: ToolCalls;
  approvals: Approvals;
  logger: Logger;
}

interface Parts extends Records {
  turns: Turns;
  writes: Writes;
  agentTurns: number;
  connectionsUrl: string;
  timers: Timers;
}

export class Writer {
  constructor(private readonly parts: Parts) {}

  async write(caller: Caller, write: ReadyWrite): Promise<CallResult> {
    const admitted = await this.parts.store.commit(() => this.#admit(caller, write));
    return "callId" in admitted ? this.#send(caller, write, admitted) : admitted;
  }

  /** Does nothing if the call has been declined or sent meanwhile. */
  async writeApproved(caller: Caller, write: ReadyWrite, approval: Approval): Promise<void> {
    const begun = await this.parts.store.commit(() => this.#begin(caller, write, approval, approval));
    if (begun) await this.#send(caller, write, begun);
  }

  #admit(caller: Caller, write: ReadyWrite): Begun | CallResult {
    const { findCaller, approvals, turns, agentTurns, connectionsUrl } = this.parts;
    const { connectionId } = caller;
    const turn = turns.take(connectionId, write.aim.item?.key);
    const isAsking = asksFirst(findCaller(connectionId) ?? caller, write.tool);
    const why = turn.turn > agentTurns ? "turns" : isAsking ? "asks" : undefined;
    const waiting = approvals.waiting(connectionId);
    const same = waiting.find((one) => one.digest === digestOf(write));
    // A call that may go now replaces the same call that is waiting, or approving that one would make it a second time.
    if (!why) return this.#begin(caller, write, turn, same) as Begun;
    if (same) return waitsForApproval(same, connectionsUrl);
    if (waiting.length < MAX_WAITING)
      return waitsForApproval(this.#keep(caller, write, turn, why), connectionsUrl);

    const reason = `${MAX_WAITING} calls wait for approval already.`;
    this.#record(caller, write, { outcome: "refused", detail: reason, reason });
    const advice = `Ask the user to decide on them at ${connectionsUrl}`;
    return toolError("refused", `Nothing was done. ${reason} ${advice}`);
  }

  #keep(caller: Caller, write: ReadyWrite, turn: Turn, why: Approval["why"]): Approval {
    const { store, approvals, logger } = this.parts;
    const { tool, title, args, aim } = write;
    const callId = this.#record(caller, write, { outcome: "waiting" });
    const { subject, connectionId: connection } = caller;
    const facts = { subject, connection, tool, item: aim.words, turn: turn.turn };
    if (why === "turns") store.afterCommit(() => logger.warn(facts, LOOP_STOPPED));
    return approvals.add({ ...turn, callId, why, title, digest: digestOf(write), arguments: toJson(args) });
  }

  #record(caller: Caller, { tool, aim, request }: ReadyWrite, state: CallState): number {
    const call = { tool, writes: true, item: aim.words, link: aim.link };
    return this.parts.toolCalls.add(caller, { ...call, ...state, detail: detailOf(request, state) });
  }

  #begin(caller: Caller, write: ReadyWrite, { rootSeq, turn }: Turn, waiting?: Approval): Begun | undefined {
    const { toolCalls, writes } = this.parts;
    const sending = { outcome: "unknown" } as const;
    if (waiting && !toolCalls.move(waiting.callId, "waiting", { ...sending, detail: write.request }))
      return undefined;
    const who = { connectionId: caller.connectionId, subject: caller.subject as string };
    return {
      callId: waiting?.callId ?? this.#record(caller, write, sending),
      writeId: writes.begin(
        { ...who, tool: write.tool, item: write.aim.item?.key ?? null, rootSeq, turn },
        write.input,
      ),
      approvalId: waiting?.approvedAt ? waiting.id : undefined,
    };
  }

  async #send(caller: Caller, write: ReadyWrite, begun: Begun): Promise<CallResult> {
    const { callId, writeId, approvalId } = begun;
    const { store, findCaller, toolCalls, approvals, writes, timers, logger } = this.parts;
    const isApproved = (): boolean => Boolean(approvalId && approvals.find(approvalId)?.approvedAt);
    // A call can wait long for the app, and its person may end or narrow the connection meanwhile.
    const confirmRight = (): void => {
      const now = findCaller(caller.connectionId);
      const mayGo = now && mayCall(now, write.tool, true);
      if (!mayGo || ((approvalId || asksFirst(now, write.tool)) && !isApproved()))
        throw new Refusal("forbidden", "This connection is no longer allowed that. Nothing was done");
    };
    const ended = await write.run(confirmRight).catch(failureOf);
    const record = async (isAgain = false): Promise<void> => {
      try {
        await store.commit(() => {
          const outcome =
            approvalId && ended.mayPass ? (isApproved() ? "waiting" : "declined") : ended.outcome;
          toolCalls.move(callId, "unknown", { ...ended, outcome, detail: detailOf(write.request, ended) });
          approvals.keepResult(callId, textIn(ended.result).slice(0, MAX_KEPT_RESULT));
          const unlessDone = outcome === "unknown" ? "unknown" : "nothing done";
          writes.end(writeId, outcome === "ok" ? { answer: answerIn(ended.result) } : unlessDone);
        });
      } catch (error) {
        // The agent must hear of its write even if the disk is full. The write's event waits for this record.
        if (!isAgain)
          logger.error({ error: messageOf(error) }, "cannot record a write's outcome; trying again");
        timers.after(RECORD_AGAIN_MS, () => record(true));
      }
    };
    await record();
    return ended;
  }
}

function digestOf({ tool, input }: ReadyWrite): string {
  return digest(toJson([tool, Object.entries(input).sort(([a], [b]) => (a < b ? -1 : 1))]));
}

function detailOf(request: string | undefined, { detail }: CallState): string | null {
  return [request, detail].filter(Boolean).join(": ") || null;
}
