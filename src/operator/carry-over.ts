// A restore must not give back access that was ended after the backup was made. So what the store that is being
// replaced knows of that is carried over into the restored one.
import type { Stored, Tables } from "../store/schema.ts";
import type { Store } from "../store/store.ts";
import { is } from "../store/table.ts";

type Row<Name extends keyof Tables> = Stored<Name>;
type Newer = "since" | "suspendedAt" | "acts" | "asks";
/** A store of an older format lacks some columns. */
type LatestConnection = Omit<Row<"connections">, Newer> & Partial<Pick<Row<"connections">, Newer>>;

export type Latest = ReturnType<typeof readLatest>;

export interface CarriedOver {
  /** The connections that were ended again, or null if there was no readable store to learn them from. */
  revokedAgain: string[] | null;
  /** Live connections of which the old store knew nothing. They may have been revoked since the backup. */
  unconfirmed: string[];
}

/** What the store that is being replaced knows. `rowsOf` gives undefined where that is damaged, or lacks the table. */
export function readLatest(rowsOf: <Row>(query: string) => Row[] | undefined) {
  return {
    connections: rowsOf<LatestConnection>("SELECT * FROM connections"),
    epochs: rowsOf<{ id: string }>("SELECT id FROM epochs"),
    grants: rowsOf<{ id: string }>("SELECT DISTINCT grantId AS id FROM oauthTokens"),
    stops: rowsOf<Row<"watches">>("SELECT * FROM watches WHERE stoppedAt IS NOT NULL"),
    accounts: rowsOf<Row<"accounts">>("SELECT * FROM accounts"),
    offboardings: rowsOf<Row<"offboardings">>("SELECT * FROM offboardings"),
  };
}

/** Inside a transaction of the restored store. */
export function carryOver(store: Store, latest: Latest): CarriedOver {
  // Asked first, since the steps below copy rows across.
  const isSuccessor = sharesHistory(store, latest);
  // A code may have been used since, and a browser signed out.
  store.db.exec("DELETE FROM invites; DELETE FROM signIns; DELETE FROM adminSignIns");
  const revoked = latest.connections?.filter((connection) => carryOverConnection(store, connection));
  // A call that was waiting then may have been made, or declined, since.
  const reason = "The server was restored from a backup. Look at the item.";
  store.table("toolCalls").update({ outcome: "waiting" }, { outcome: "unknown", reason });
  endSignedOutGrants(store, latest);
  carryOverStops(store, latest);
  for (const row of latest.offboardings ?? []) store.table("offboardings").insert(row, "replace");
  // Tokens that were unlinked since the backup must not come back. A new store says nothing of them.
  if (latest.accounts && isSuccessor) store.table("accounts").remove({});
  for (const row of latest.accounts ?? []) store.table("accounts").insert(row, "replace");

  const known = new Set(latest.connections?.map(({ id }) => id));
  const live = store.table("connections").all({ revokedAt: is(null) });
  return {
    revokedAgain: revoked?.map(({ id }) => id) ?? null,
    unconfirmed: live.flatMap(({ id }) => (known.has(id) ? [] : id)),
  };
}

/** Returns whether the connection had to be ended again. */
function carryOverConnection(store: Store, now: LatestConnection): boolean {
  const connections = store.table("connections");
  const { id, kind, role, subject, createdAt, revokedAt, since, suspendedAt = null } = now;
  // A revoked connection that the backup lacks is added, or an outside issuer's token would make it anew.
  if (revokedAt !== null) connections.insert({ id, kind, role, subject, createdAt }, "ignore");
  const then = connections.find({ id });
  if (!then) return false;
  connections.update({ id }, { revokedAt: then.revokedAt ?? revokedAt, ...commonRights(then, now) });

  // An id may have passed to someone else since, and the backup's keys, verdicts and tokens must not pass with it.
  if (since !== undefined && subject !== null) {
    const boundAlike = { subject, since: is(then.since), suspendedAt: is(then.suspendedAt) };
    connections.update({ id }, { since, suspendedAt });
    store.table("readers").update(boundAlike, { since, suspendedAt });
    store.table("accounts").update(boundAlike, { since, suspendedAt });
  }
  return then.revokedAt === null && revokedAt !== null;
}

/** A connection keeps only the tools that it has in both stores, and asks first where it does in either. */
function commonRights(then: Row<"connections">, now: LatestConnection) {
  const tools = common(then.tools ?? "null", now.tools ?? "null");
  const asking = [then.asks, now.asks].map((list) => JSON.parse(list ?? "[]"));
  const asks = JSON.stringify(asking.includes("all") ? "all" : [...new Set(asking.flat())]);
  return { tools: tools === "null" ? null : tools, acts: common(then.acts, now.acts ?? "[]"), asks };
}

/** The tools that two JSON lists share. JSON that is not a list stands for all tools. */
function common(a: string, b: string): string {
  const [first, second]: unknown[] = [JSON.parse(a), JSON.parse(b)];
  if (!Array.isArray(first)) return b;
  return Array.isArray(second) ? JSON.stringify(first.filter((name) => second.includes(name))) : a;
}

/** One install of a client can have been signed out while its connection goes on. */
function endSignedOutGrants({ db }: Store, { connections, grants }: Latest): void {
  if (!connections || !grants) return;
  const remove = db.prepare(`
    DELETE FROM oauthTokens
    WHERE connectionId IN (SELECT value FROM json_each(?)) AND grantId NOT IN (SELECT value FROM json_each(?))`);
  remove.run([connections, grants].map((rows) => JSON.stringify(rows.map(({ id }) => id))));
}

/** Only its person may start a watch again that they have stopped. A stopped webhook's watch has its subscription's id. */
function carryOverStops(store: Store, { stops = [] }: Latest): void {
  for (const row of stops) store.table("watches").insert(row, "replace");
  store.db.exec(`
    UPDATE subscriptions SET endedAt = stoppedAt, endReason = 'unsubscribed' FROM watches
    WHERE watches.id = subscriptions.id AND stoppedAt IS NOT NULL AND endedAt IS NULL;
    DELETE FROM outbox WHERE subscriptionId IN (SELECT id FROM watches WHERE stoppedAt IS NOT NULL)`);
}

/** Whether the old store went on from the backup, and is not a new one that was made after a loss. */
function sharesHistory(store: Store, latest: Latest): boolean {
  const tables = ["connections", "epochs"] as const;
  return tables.some((table) => latest[table]?.some(({ id }) => store.table(table).find({ id })));
}
