import { isDeepStrictEqual } from "node:util";
import type { Caller } from "../feed/caller.ts";
import { type Clock, DAY, isWithin, MINUTE } from "../runtime/clock.ts";
import { randomToken } from "../runtime/tokens.ts";
import { type Cleaner, expireRows } from "../store/retention.ts";
import type { Stored } from "../store/schema.ts";
import type { Store } from "../store/store.ts";
import { below, is } from "../store/table.ts";

type ConnectionRow = Stored<"connections">;

/** One way in: a key, a consent to an OAuth client, or an outside identity. Ending it ends everything that it started. */
export type Connection = Omit<ConnectionRow, keyof Rights | "keyHash"> & Rights;

/** The reading tools that a connection may call (null for all), the writing ones, and which of those ask first. */
export type Rights = Pick<Caller, "tools" | "acts" | "asks">;

export type NewConnection = Pick<Connection, "kind" | "role" | "subject"> &
  Partial<Pick<Connection, "id" | "label" | "clientId" | keyof Rights | "since"> & { keyHash: string }>;

const KEEP_REVOKED_MS = 30 * DAY;
// An identity that someone else vouches for needs no record between uses: its next request makes one again.
const KEEP_IDLE_OUTSIDE_MS = 30 * DAY;

/** Reads go to the store every time, so a revocation by another process counts at once. */
export class Connections {
  readonly cleaners: Cleaner[];
  readonly #table;
  readonly #changeListeners: ((id: string) => void)[] = [];
  readonly #revokeListeners: ((id: string) => void)[] = [];

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#table = store.table("connections");
    this.cleaners = [
      expireRows(store, "connections", "revokedAt", KEEP_REVOKED_MS),
      ...(["outside", "host"] as const).map(
        (kind): Cleaner =>
          (now) =>
            this.#table.remove({ kind, revokedAt: is(null), lastUsedAt: below(now - KEEP_IDLE_OUTSIDE_MS) }),
      ),
    ];
  }

  create(details: NewConnection): Connection {
    const { id = `con_${randomToken(9)}`, kind, role, subject, since = "" } = details;
    const { label, clientId, keyHash, tools = null, acts = [], asks = [] } = details;
    const row = { id, kind, role, subject, since, label, clientId, keyHash, createdAt: this.clock.now() };
    this.#table.insert({ ...row, ...storedRights({ tools, acts, asks }) });
    return this.find(id) as Connection;
  }

  /** For a key that was made while the host could not say whether its subject is a member. */
  presumeMember(id: string): void {
    this.#table.update({ id, since: is(null) }, { since: "" });
  }

  /** Notes a use that someone else vouches for. Rights only grow, so a narrow token ends no watch of a broad one. */
  markVouched(connection: Connection, used: Omit<Rights, "asks">): void {
    const { id, tools, acts, asks } = connection;
    const both = (a: readonly string[], b: readonly string[]): string[] => [...new Set([...a, ...b])].sort();
    const rights: Rights = {
      tools: tools && used.tools && both(tools, used.tools),
      acts: acts === "all" || used.acts === "all" ? "all" : both(acts, used.acts),
      asks,
    };
    if (!isDeepStrictEqual({ tools, acts, asks }, rights)) this.setRights(id, rights);
    this.markUsed(connection);
  }

  setRights(id: string, rights: Rights): void {
    this.store.transaction(() => {
      this.#table.update({ id }, storedRights(rights));
      for (const listener of this.#changeListeners) listener(id);
    });
  }

  find(id: string): Connection | undefined {
    const row = this.#table.find({ id });
    return row && fromRow(row);
  }

  findByKeyHash(keyHash: string): Connection | undefined {
    const row = this.#table.find({ keyHash });
    return row && fromRow(row);
  }

  ofSubject(subject: string): Connection[] {
    return this.#table.all({ subject }, "createdAt").map(fromRow);
  }

  ofKind(kind: Connection["kind"]): Connection[] {
    return this.#table.all({ kind }, "createdAt").map(fromRow);
  }

  /** Ends a connection, and returns false if there was no such live one. */
  revoke(id: string): boolean {
    return this.store.transaction(() => {
      if (this.#table.update({ id, revokedAt: is(null) }, { revokedAt: this.clock.now() }) === 0)
        return false;
      for (const listener of this.#revokeListeners) listener(id);
      return true;
    });
  }

  /** Ends all of a subject's connections, and notes when, for the tokens that have made none yet. */
  offboard(subject: string): void {
    this.store.transaction(() => {
      const [offboardings, at] = [this.store.table("offboardings"), this.clock.now()];
      offboardings.remove({ subject, at: below(at) });
      offboardings.insert({ subject, at }, "replace");
      for (const { id } of this.ofSubject(subject)) this.revoke(id);
    });
  }

  offboardedAt(subject: string): number | null {
    return this.store.table("offboardings").all({ subject }, "at").at(-1)?.at ?? null;
  }

  /** The listener runs inside the revoking transaction. It hears only of revocations made in this process. */
  onRevoke(listener: (id: string) => void): void {
    this.#revokeListeners.push(listener);
  }

  /** The same, for a change of a connection's rights. */
  onChange(listener: (id: string) => void): void {
    this.#changeListeners.push(listener);
  }

  /** Notes a use, to the minute. Only people read it, so a failed write does not fail the request. */
  markUsed({ id, lastUsedAt }: Connection): void {
    if (lastUsedAt !== null && isWithin(this.clock, lastUsedAt, MINUTE)) return;
    const now = this.clock.now();
    this.store.commit(() => this.#table.update({ id }, { lastUsedAt: now })).catch(() => {});
  }
}

/** Who a connection acts as at the MCP endpoint. Revoked connections, and keys for other routes, give undefined. */
export function callerOf(connection: Connection | undefined): Caller | undefined {
  if (!connection || connection.revokedAt !== null) return undefined;
  if (connection.role !== "subject" && connection.role !== "workspace") return undefined;
  const { id, subject, since, suspendedAt, tools, acts, asks, clientId } = connection;
  return { connectionId: id, subject, since, suspendedAt, tools, acts, asks, clientId };
}

function storedRights({ tools, acts, asks }: Rights): Pick<ConnectionRow, keyof Rights> {
  return { tools: tools && JSON.stringify(tools), acts: JSON.stringify(acts), asks: JSON.stringify(asks) };
}

function fromRow({ keyHash: _, tools, acts, asks, ...rest }: ConnectionRow): Connection {
  return {
    ...rest,
    tools: tools === null ? null : JSON.parse(tools),
    acts: JSON.parse(acts),
    asks: JSON.parse(asks),
  };
}
