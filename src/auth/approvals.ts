// Writes that wait for their person. The state of one is the outcome of its call, and each step is one guarded update,
// so that of two clicks, or of a click and a command, only one takes it:
//
//   waiting ─▶ approved, still waiting ─▶ sending, on record as unknown ─▶ ok, refused, …
//      └─▶ declined, expired                  └─▶ waiting again, if it is certain that nothing was done
//
// Any process can approve and decline. Only the server sends, in `tools/approved-calls.ts`.

import { type Kysely, sql } from "kysely";
import { type Clock, DAY } from "../runtime/clock.ts";
import { randomToken } from "../runtime/tokens.ts";
import { inWords } from "../runtime/words.ts";
import { type Cleaner, expireRows } from "../store/retention.ts";
import type { Stored, Tables } from "../store/schema.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { is } from "../store/table.ts";
import type { ToolCall, ToolCalls } from "./tool-calls.ts";

type ApprovalRow = Stored<"approvals">;

export type Approval = ApprovalRow &
  Omit<ToolCall, "id" | "writes" | "outcome"> & { outcome: ToolCall["outcome"] | "sending" };

type NewApproval = Omit<ApprovalRow, "id" | "expiresAt" | "approvedAt" | "result">;

/** Long enough for a weekend. */
const APPROVAL_MS = 3 * DAY;
/** How long after its expiry an agent can ask what became of a call. Its text and its result are then forgotten. */
const KEEP_MS = 7 * DAY;
/** Per connection. */
export const MAX_WAITING = 50;

function statements(store: Store) {
  const select = (db: Kysely<Tables>) =>
    db
      .selectFrom("toolCalls")
      .innerJoin("approvals", "approvals.callId", "toolCalls.id")
      .selectAll("approvals")
      .select(["connectionId", "subject", "tool", "calledAt", "outcome", "detail", "item", "link", "reason"]);
  // Written out, since SQLite takes a partial index only for a literal.
  const isWaiting = sql<boolean>`toolCalls.id IN (SELECT id FROM toolCalls WHERE outcome = 'waiting')`;
  const isLive = sql<boolean>`EXISTS (SELECT 1 FROM connections WHERE id = connectionId AND revokedAt IS NULL)`;
  return {
    byId: store.prepare((db, p: Params<{ id: string }>) => select(db).where("approvals.id", "=", p.id)),
    waiting: store.prepare((db) => select(db).where(isWaiting).where(isLive).orderBy("callId")),
    waitingOf: store.prepare((db, p: Params<{ connectionId: string }>) =>
      select(db).where(isWaiting).where(isLive).where("connectionId", "=", p.connectionId).orderBy("callId"),
    ),
    due: store.prepare((db, p: Params<{ now: number }>) =>
      select(db)
        .where(isWaiting)
        .where((eb) => eb("approvedAt", "is not", null).or("expiresAt", "<=", p.now))
        .orderBy("callId"),
    ),
    latestOf: store.prepare((db, p: Params<{ connectionId: string; limit: number }>) =>
      select(db).where("connectionId", "=", p.connectionId).orderBy("callId", "desc").limit(p.limit),
    ),
    abandon: store.prepare((db) =>
      db
        .updateTable("toolCalls")
        .set({ reason: sql.lit("The server stopped while it was being sent. Look at the item.") })
        .where("id", "in", db.selectFrom("approvals").select("callId"))
        .where("outcome", "=", sql.lit("unknown"))
        .where("reason", "is", null),
    ),
  };
}

export class Approvals {
  readonly cleaners: Cleaner[];
  readonly #sql: ReturnType<typeof statements>;

  constructor(private readonly parts: { store: Store; toolCalls: ToolCalls; clock: Clock }) {
    this.#sql = statements(parts.store);
    this.cleaners = [expireRows(parts.store, "approvals", "expiresAt", KEEP_MS)];
  }

  /** Inside a transaction, for a call that is on record as waiting. */
  add({ callId, digest, title, arguments: args, why, rootSeq, turn }: NewApproval): Approval {
    const id = `apr_${randomToken(9)}`;
    const expiresAt = this.parts.clock.now() + APPROVAL_MS;
    const approval = { id, callId, digest, title, arguments: args, why, rootSeq, turn, expiresAt };
    this.parts.store.table("approvals").insert(approval);
    return this.find(id) as Approval;
  }

  find(id: string): Approval | undefined {
    const approval = this.#sql.byId.get({ id });
    return approval && this.#asOfNow(approval);
  }

  /** What waits, of one connection or of all, oldest first. That includes approved calls that have not gone through. */
  waiting(connectionId?: string): Approval[] {
    const rows = connectionId ? this.#sql.waitingOf.all({ connectionId }) : this.#sql.waiting.all();
    return rows.filter((row) => this.#asOfNow(row).outcome === "waiting");
  }

  /** The calls that are to be sent, or to be put on record as expired. */
  due(): Approval[] {
    return this.#sql.due.all({ now: this.parts.clock.now() }).map((row) => this.#asOfNow(row));
  }

  /** Newest first, whatever became of them. */
  latestOf(connectionId: string, limit: number): Approval[] {
    return this.#sql.latestOf.all({ connectionId, limit }).map((row) => this.#asOfNow(row));
  }

  /** Returns false if it was decided already. The caller has made sure that its person, or the operator, asks for this. */
  approve(id: string): boolean {
    const { store, clock } = this.parts;
    return store.transaction(
      () =>
        this.find(id)?.outcome === "waiting" &&
        store.table("approvals").update({ id, approvedAt: is(null) }, { approvedAt: clock.now() }) > 0,
    );
  }

  /** Returns how many of them were still waiting. A call that is being sent cannot be stopped, but is not tried again. */
  decline(approvals: Approval[]): number {
    const { store, toolCalls } = this.parts;
    const decline = ({ id, callId, detail }: Approval): boolean => {
      store.table("approvals").update({ id }, { approvedAt: null });
      return toolCalls.move(callId, "waiting", { outcome: "declined", detail });
    };
    return store.transaction(() => approvals.filter(decline).length);
  }

  /** At a start, notes that the calls which the last server was still sending may or may not have happened. */
  endAbandoned(): void {
    this.#sql.abandon.run();
  }

  /** Inside a transaction. It does nothing for a call that never had to wait. */
  keepResult(callId: number, result: string): void {
    this.parts.store.table("approvals").update({ callId }, { result });
  }

  #asOfNow(approval: Approval): Approval {
    if (approval.outcome === "unknown" && approval.reason === null)
      return { ...approval, outcome: "sending" };
    const hasExpired = approval.outcome === "waiting" && approval.expiresAt <= this.parts.clock.now();
    return hasExpired ? { ...approval, outcome: "expired" } : approval;
  }
}

/** All that a call would send, by name. Characters that would hide or reorder text are spelled out. */
export function argumentsInWords(approval: Approval): [name: string, text: string][] {
  const visible = (text: string): string =>
    text.replace(
      /(?![\t\n\r]|\u200c|\u200d|\ufe0f)[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]/gu,
      (character) => `[U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}]`,
    );
  return Object.entries(JSON.parse(approval.arguments)).map(([name, value]) => [
    visible(inWords(name)),
    visible(typeof value === "string" ? value : JSON.stringify(value, null, 2)),
  ]);
}
