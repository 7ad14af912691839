import { type Clock, DAY, HOUR, MINUTE } from "../../runtime/clock.ts";
import { digest } from "../../runtime/tokens.ts";
import { CLEAN_STEP, type Cleaner, expireRows } from "../../store/retention.ts";
import type { Stored, TokenKind } from "../../store/schema.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import { above, is } from "../../store/table.ts";
import type { Connection, Connections } from "../connections.ts";
import { connectionIdOf } from "./grants.ts";

type TokenRow = Stored<"oauthTokens">;

export const LIFETIME_MS: Record<TokenKind, number> = {
  AuthorizationCode: 5 * MINUTE,
  AccessToken: HOUR,
  // Each refresh gives a new one, so only an idle connection runs out.
  RefreshToken: 90 * DAY,
};

// Clients refresh from several workers at once, and again when an answer is lost. Neither is theft.
const REFRESH_GRACE_MS = 5 * MINUTE;

// While a spent refresh token is remembered, its reuse ends the grant. After that it is only refused.
const KEEP_SPENT_MS = 30 * DAY;

/** Our codes and tokens, stored by hash and bound to one resource. Each is dead once its connection is. */
export class Tokens {
  readonly cleaners: Cleaner[];
  readonly #lapsedGrants;
  readonly #table;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly connections: Connections,
    private readonly resource: string,
  ) {
    this.#lapsedGrants = store.prepare((db, p: Params<{ now: number; madeBefore: number }>) => {
      const withTokens = db.selectFrom("oauthTokens").select("connectionId").where("expiresAt", ">", p.now);
      return db
        .selectFrom("connections")
        .select("id")
        .where("kind", "=", "grant")
        .where("revokedAt", "is", null)
        .where("createdAt", "<", p.madeBefore)
        .where("id", "not in", withTokens)
        .limit(CLEAN_STEP);
    });
    this.#table = store.table("oauthTokens");
    this.cleaners = [expireRows(store, "oauthTokens", "expiresAt", 0), (now) => this.#endLapsedGrants(now)];
    connections.onRevoke((connectionId) => this.#table.remove({ connectionId }));
  }

  /** The live connection that an access token presented at the endpoint stands for. */
  use(accessToken: string): Connection | undefined {
    const connection = this.#findLive("AccessToken", accessToken)?.connection;
    if (connection) this.connections.markUsed(connection);
    return connection;
  }

  async save(kind: TokenKind, token: string, grantId: string, payload: object): Promise<void> {
    const connectionId = connectionIdOf(grantId);
    const row = { hash: digest(token), kind, connectionId, grantId, resource: this.resource };
    const expiresAt = this.clock.now() + LIFETIME_MS[kind];
    await this.store.commit(() =>
      this.#table.insert({ ...row, payload: JSON.stringify(payload), expiresAt }),
    );
  }

  /** `spent` means that to present it now is a replay. */
  find(kind: TokenKind, token: string): { payload: object; spent: boolean } | undefined {
    const row = this.#findLive(kind, token)?.row;
    if (!row) return undefined;
    const spent =
      row.spentAt !== null && (kind !== "RefreshToken" || this.clock.now() - row.spentAt > REFRESH_GRACE_MS);
    return { payload: JSON.parse(row.payload), spent };
  }

  /** False if it had been exchanged before. */
  spend(token: string): boolean {
    const [unspent, now] = [{ hash: digest(token), spentAt: is(null) }, this.clock.now()];
    const expiresAt = Math.min(this.#table.find(unspent)?.expiresAt ?? 0, now + KEEP_SPENT_MS);
    return this.#table.update(unspent, { spentAt: now, expiresAt }) > 0;
  }

  remove(token: string): void {
    this.#table.remove({ hash: digest(token) });
  }

  /**
   * Signs one install of a client out, and ends the connection if no other is left. A replayed token ends the
   * connection in any case: it may have been stolen, and a thief's webhooks look like any other.
   */
  endGrant(refreshToken: string, { isReplay }: { isReplay: boolean }): void {
    const row = this.#findLive("RefreshToken", refreshToken)?.row;
    if (!row) return;
    const { connectionId, grantId } = row;
    // One transaction, so that a revocation that fails still finds its token when it is sent again.
    this.store.transaction(() => {
      this.#table.remove({ connectionId, grantId });
      const live = { connectionId, spentAt: is(null), expiresAt: above(this.clock.now()) };
      if (isReplay || !this.#table.find(live)) this.connections.revoke(connectionId);
    });
  }

  #findLive(kind: TokenKind, token: string): { row: TokenRow; connection: Connection } | undefined {
    const { resource } = this;
    const row = this.#table.find({ hash: digest(token), kind, resource, expiresAt: above(this.clock.now()) });
    const connection = row && this.connections.find(row.connectionId);
    return row && connection?.revokedAt === null ? { row, connection } : undefined;
  }

  #endLapsedGrants(now: number): number {
    // A new connection has no token for a moment, until its code is stored.
    const lapsed = this.#lapsedGrants.all({ now, madeBefore: now - MINUTE });
    for (const { id } of lapsed) this.connections.revoke(id);
    return lapsed.length;
  }
}
