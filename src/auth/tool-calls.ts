import type { Caller } from "../feed/caller.ts";
import type { Clock } from "../runtime/clock.ts";
import { WAIT_TOOL } from "../source/catalog.ts";
import type { Stored } from "../store/schema.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";

export type ToolCall = Stored<"toolCalls">;

/** How a call has gone. `detail` is for the operator, and `reason` for its person. */
export type CallState = Pick<ToolCall, "outcome"> & Partial<Pick<ToolCall, "detail" | "reason">>;

type NewCall = CallState & Partial<Pick<ToolCall, "item" | "link">> & { tool: string; writes: boolean };

/** Who called which tool through which connection, when, and how it went. Change it inside a transaction. */
export class ToolCalls {
  readonly #recent;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#recent = store.prepare(
      (db, p: Params<Pick<ToolCall, "connectionId" | "writes"> & { limit: number }>) =>
        db
          .selectFrom("toolCalls")
          .selectAll()
          .where("connectionId", "=", p.connectionId)
          .where("writes", "=", p.writes)
          .where("tool", "!=", WAIT_TOOL)
          .where("outcome", "!=", "waiting")
          .orderBy("id", "desc")
          .limit(p.limit),
    );
  }

  /** Returns the call's id. */
  add({ connectionId, subject }: Caller, call: NewCall): number {
    const { tool, writes, outcome, detail = null, reason = null, item = null, link = null } = call;
    const who = { connectionId, subject, tool: tool.slice(0, 128), calledAt: this.clock.now() };
    const what = { outcome, detail, reason, item, link, writes: writes ? 1 : 0 } as const;
    return Number(this.store.table("toolCalls").insert({ ...who, ...what }).lastInsertRowid);
  }

  /** Returns false if the call's outcome is no longer `from`, as when another request or process was first. */
  move(id: number, from: ToolCall["outcome"], { outcome, detail = null, reason = null }: CallState): boolean {
    return this.store.table("toolCalls").update({ id, outcome: from }, { outcome, detail, reason }) > 0;
  }

  /**
   * Newest first. Writes are listed apart, so that no number of reads can hide one. Calls of the wait tool, and
   * writes that wait for approval, are in neither list.
   */
  recent(connectionId: string, { writes, limit }: { writes: boolean; limit: number }): ToolCall[] {
    return this.#recent.all({ connectionId, writes: writes ? 1 : 0, limit });
  }
}
