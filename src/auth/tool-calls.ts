import type { Selectable } from "kysely";
import type { Caller } from "../feed/caller.ts";
import type { Clock } from "../runtime/clock.ts";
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
      }),
    ),
    recent: store.prepare((db, p: Params<{ connectionId: string; limit: number }>) =>
      db
        .selectFrom("toolCalls")
        .selectAll()
        .where("connectionId", "=", p.connectionId)
        .orderBy("id", "desc")
        .limit(p.limit),
    ),
  };
}

/** Who called which tool through which connection, when, and how it went. Arguments and results are not kept. */
export class ToolCalls {
  readonly #sql: ReturnType<typeof statements>;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#sql = statements(store);
  }

  async record({ connectionId, subject }: Caller, tool: string, outcome: ToolCall["outcome"]): Promise<void> {
    const call = { connectionId, subject, tool: tool.slice(0, 128), calledAt: this.clock.now(), outcome };
    await this.store.commit(() => this.#sql.insert.run(call));
  }

  /** Newest first. */
  recent(connectionId: string, limit: number): ToolCall[] {
    return this.#sql.recent.all({ connectionId, limit });
  }
}
