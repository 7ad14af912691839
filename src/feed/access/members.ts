import pLimit from "p-limit";
import { type Clock, isWithin, MINUTE } from "../../runtime/clock.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Identity } from "../../source/api/client.ts";
import type { Source, Subject } from "../../source/contract.ts";
import type { Store } from "../../store/store.ts";
import { above, is, type Table } from "../../store/table.ts";
import { HostUnavailable, ifUnanswered } from "../refusal.ts";
import type { Access } from "./access.ts";
import { type Binding, belongsTo, bindingAfter, type Member, SOMEBODY, tellsApart } from "./holder.ts";

export type Credential<Id = string> = Binding & { subject: Id };

/** Every table whose rows are credentials. */
const TABLES = ["connections", "invites", "signIns", "accounts", "readers"] as const;

/** When this many connected subjects or more are all gone at once, the users table is being reloaded. */
const RELOAD_MIN_SUBJECTS = 3;
const RELOAD_MS = 10 * MINUTE;
const SUBJECTS_AT_ONCE = 50;
/** While the host seems to commit nothing, everyone is still asked about this often, since `member` may depend on the time. */
const QUIET_REVIEW_MS = 5 * MINUTE;

/** Says whether a credential's person is still a member, and keeps every credential's binding up to date. */
export class Members {
  /** Runs once a suspension that this process has made is on disk. */
  onSuspend = (): void => {};
  readonly #live;
  /** The host's stamp at the last review in which everyone was answered for. */
  #reviewed: { stamp: string; at: number } | undefined;

  constructor(
    private readonly parts: { store: Store; source: Source; access: Access; clock: Clock; logger: Logger },
  ) {
    const columns = ["subject", "since", "suspendedAt"] as const;
    this.#live = parts.store.prepare((db) =>
      db
        .selectFrom("connections")
        .select(columns)
        .where("revokedAt", "is", null)
        .where("subject", "is not", null)
        .union(TABLES.slice(1).map((table) => db.selectFrom(table).select(columns)))
        .$castTo<Credential>(),
    );
  }

  /** Whoever holds this id now. Throws HostUnavailable while an absence may only be the users table being reloaded. */
  async find(subject: string): Promise<Member | undefined> {
    const member = await this.parts.access.newCheck().member(subject);
    if (!member && (await this.#isReloading()))
      throw new HostUnavailable("the users table is being reloaded");
    return member;
  }

  /** Whose token the app has just named. Where membership is `whoami`, that is the word on who holds the id. */
  async ownerOf({ subject, since }: Identity): Promise<Member | undefined> {
    if (since === undefined) return this.find(subject);
    // Credentials that were made before any token was linked are the last holder's.
    await this.confirm({ subject, since: "", suspendedAt: null });
    return { since };
  }

  /** The `since` for a new credential. One may be made while the host cannot answer: its first use binds it. */
  async sinceOf(subject: string): Promise<Binding["since"]> {
    return (await this.find(subject).catch(ifUnanswered(SOMEBODY)))?.since ?? null;
  }

  /** The member that a credential was made for, if they are one now, and brings it up to date. A workspace key passes. */
  async confirm(
    credential: Credential<Subject>,
    check = this.parts.access.newCheck(),
  ): Promise<Member | undefined> {
    const { subject } = credential;
    if (subject === null) return SOMEBODY;
    let member = await check.member(subject);
    if (!areEqual(credential, bindingAfter(member, credential, this.parts.clock.now()))) {
      // A shared answer can be older than a credential that was made a moment ago, so it changes nothing itself.
      member = await this.find(subject);
      const now = this.parts.clock.now();
      this.#rebind(subject, (binding) => bindingAfter(member, binding, now));
      Object.assign(credential, bindingAfter(member, credential, now));
    }
    return belongsTo(credential, member) ? member : undefined;
  }

  /** Asks about everyone who has a credential, so that a departure is seen also where no request would show it. */
  async review(signal: AbortSignal): Promise<void> {
    const { store, source, access, clock } = this.parts;
    const stamp = await access.ask(() => source.commitStamp?.()).catch(() => undefined);
    const reload = store.table("userReloads").find({});
    const last = reload ? undefined : this.#reviewed;
    const isQuiet = last && last.stamp === stamp && isWithin(clock, last.at, QUIET_REVIEW_MS);
    // A stamp can miss a commit, as to a MyISAM table. Only `since` makes it harmless to miss a departure.
    const credentials = this.#live.all().filter(({ since }) => !(isQuiet && tellsApart(since)));
    const inTurn = pLimit(SUBJECTS_AT_ONCE);
    const ask = (one: Credential) => (signal.aborted ? null : this.confirm(one).catch(ifUnanswered(null)));
    const isComplete = !(await Promise.all(credentials.map((one) => inTurn(ask, one)))).includes(null);
    if (!isQuiet) this.#reviewed = isComplete && stamp ? { stamp, at: clock.now() } : undefined;
    // Everyone is back, or the time is up and the rest have been suspended.
    if (reload && isComplete) store.table("userReloads").remove({});
  }

  /**
   * The operator's word that whoever last lost this id is its holder again. Returns false if that revived nothing.
   * A credential with another `since` stays suspended, unless `rebind` says that the host's value changed meaning.
   */
  resume(subject: string, member: Member, { rebind = false } = {}): boolean {
    const bindings = TABLES.flatMap((table): Binding[] => this.parts.store.table(table).all({ subject }));
    const theirs = bindings.filter(({ since }) => rebind || belongsTo({ since, suspendedAt: null }, member));
    const last = Math.max(...theirs.flatMap(({ suspendedAt }) => suspendedAt ?? []));
    if (last < 0) return false;
    // Nobody asked what they could see meanwhile, so their cursors must come back as truncated.
    this.parts.store.table("readers").remove({ subject, suspendedAt: above(0) });
    this.#rebind(subject, (binding) =>
      binding.suspendedAt === last ? { since: member.since, suspendedAt: null } : binding,
    );
    return true;
  }

  #rebind(subject: string, next: (binding: Binding) => Binding): void {
    const { store, logger } = this.parts;
    store.transaction(() => {
      let hasSuspended = false;
      for (const table of TABLES.map((name) => store.table(name) as Table<Credential>)) {
        for (const { since, suspendedAt } of table.all({ subject })) {
          const after = next({ since, suspendedAt });
          if (areEqual({ since, suspendedAt }, after)) continue;
          table.update({ subject, since: is(since), suspendedAt: is(suspendedAt) }, after);
          hasSuspended ||= after.suspendedAt !== null;
        }
      }
      if (!hasSuspended) return;
      store.afterCommit(() => logger.info({ subject }, "a member has left; their credentials are suspended"));
      store.afterCommit(this.onSuspend);
    });
  }

  async #isReloading(): Promise<boolean> {
    const { store, clock, logger } = this.parts;
    const reloads = store.table("userReloads");
    if (!reloads.find({}) && (await this.#isEveryoneGone()) && !reloads.find({})) {
      reloads.insert({ startedAt: clock.now() });
      logger.warn({}, "every connected member is gone at once; waiting ten minutes for them to return");
    }
    const reload = reloads.find({});
    return reload !== undefined && isWithin(clock, reload.startedAt, RELOAD_MS);
  }

  async #isEveryoneGone(): Promise<boolean> {
    const live = { role: "subject", revokedAt: is(null), suspendedAt: is(null) } as const;
    const connected = this.parts.store.table("connections").all(live);
    const subjects = new Set(
      connected.flatMap(({ subject, since }) => (since === null ? [] : (subject ?? []))),
    );
    if (subjects.size < RELOAD_MIN_SUBJECTS) return false;
    // One at a time, since nearly always the first or the second is there.
    const check = this.parts.access.newCheck();
    for (const subject of subjects) if (await check.member(subject)) return false;
    return true;
  }
}

function areEqual(a: Binding, b: Binding): boolean {
  return a.since === b.since && a.suspendedAt === b.suspendedAt;
}
