import type { Selectable } from "kysely";
import type { Caller } from "../feed/caller.ts";
import type { Clock } from "../runtime/clock.ts";
import { WAIT_TOOL } from "../source/catalog.ts";
import type { Tables } from "../store/migrations/index.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";

export type ToolCall = Selectable<Tables["toolCalls"]>;

function statements(store: Store) {
  return {
    insert: store.prepare((db, p: Params<Omit<ToolCall, "id">>) =>
      db.insertInto("toolCalls").values({
        connectionId: p.connectionId,
        subject: p.subject,
        tool: p.tool,
        calledAt: p.calledAt,
        outcome: p.outcome,
        writes: p.writes,
        detail: p.detail,
      }),
    ),
    settle: store.prepare((db, p: Params<Pick<ToolCall, "id" | "outcome" | "detail">>) =>
      db.updateTable("toolCalls").set({ outcome: p.outcome, detail: p.detail }).where("id", "=", p.id),
    ),
    recent: store.prepare((db, p: Params<Pick<ToolCall, "connectionId" | "writes"> & { limit: number }>) =>
      db
        .selectFrom("toolCalls")
        .selectAll()
        .where("connectionId", "=", p.connectionId)
        .where("writes", "=", p.writes)
        .where("tool", "!=", WAIT_TOOL)
        .orderBy("id", "desc")
        .limit(p.limit),
    ),
  };
}

/** Who called which tool through which connection, when, and how it went. Bodies and results are not kept. */
export class ToolCalls {
  readonly #sql: ReturnType<typeof statements>;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#sql = statements(store);
  }

  /** Resolves to the call's id once it is on disk. */
  record(
    { connectionId, subject }: Caller,
    { tool, writes, ...result }: Pick<ToolCall, "tool" | "outcome" | "detail"> & { writes: boolean },
  ): Promise<number> {
    const call = { ...result, connectionId, subject, tool: tool.slice(0, 128), calledAt: this.clock.now() };
    return this.store.commit(() =>
      Number(this.#sql.insert.run({ ...call, writes: writes ? 1 : 0 }).lastInsertRowid),
    );
  }

  /** Says how a write went. Until then it is on record as "unknown", which a crash leaves true. */
  async settle(id: number, outcome: ToolCall["outcome"], detail: string | null): Promise<void> {
    await this.store.commit(() => this.#sql.settle.run({ id, outcome, detail }));
  }

  /** Newest first. Writes are listed apart, so that no number of reads can hide one. Waiting counts as neither. */
  recent(connectionId: string, { writes, limit }: { writes: boolean; limit: number }): ToolCall[] {
    return this.#sql.recent.all({ connectionId, writes: writes ? 1 : 0, limit });
  }
}
