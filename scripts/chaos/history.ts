// What a run writes down for the model. Times are on the system's monotonic clock, which the server shares.

export const now = (): number => Number(process.hrtime.bigint()) / 1e6;

/** Sees every issue in the app, and so stands in for the workspace key, which the app does not know. */
export const ADMIN = "admin";
/** Only the people in this team are shown an issue's priority. */
export const TRIAGE = "triage";
export const URGENT = "urgent";
export const PRIORITIES = [URGENT, "routine"];
/** The values that an event may have to leave out. */
export const FIELDS = ["title", "priority"] as const;
export type Field = (typeof FIELDS)[number];

export interface Span {
  since: number;
  at: number;
}

/** A value over time. While a change is being committed, a reader may find either side of it. */
export class Timeline<Value> {
  readonly #eras: (Span & { value: Value })[];

  constructor(
    public current: Value,
    since = -Infinity,
  ) {
    this.#eras = [{ value: current, since, at: Infinity }];
  }

  change(value: Value, commit: Span): void {
    (this.#eras.at(-1) as Span).at = commit.at;
    this.#eras.push({ value, since: commit.since, at: Infinity });
    this.current = value;
  }

  /** When it had this value. */
  erasOf(value: Value): Span[] {
    return this.#eras.filter((era) => era.value === value);
  }

  /** Its values in a span, each with its part of that span. */
  erasIn(span: Span): (Span & { value: Value })[] {
    return this.#eras
      .filter(({ since, at }) => since <= span.at && at >= span.since)
      .map(({ value, since, at }) => ({
        value,
        since: Math.max(since, span.since),
        at: Math.min(at, span.at),
      }));
  }

  during(span: Span): Value[] {
    return this.erasIn(span).map(({ value }) => value);
  }
}

/** Something that happened in the host, which must become exactly one event. */
export interface Fact {
  name: string;
  at: number;
  /** The team of its row, or the team that it was pushed to. */
  team: Timeline<string>;
  /** For a document or an issue. They are null once it is deleted. */
  values?: Record<Field, Timeline<string | null>>;
  isAppDecided?: boolean;
  /** When the app was first asked about it. */
  firstAskedAt?: number;
}

export class User {
  readonly isMember = new Timeline(true);
  teams = new Timeline<string[]>([]);
  /** Whether the app takes the token that they have linked. */
  readonly hasToken = new Timeline(true);
  /** Each time that the app's `whoami` named them. */
  readonly namedAt: number[] = [];
}

export interface Event {
  eventId: string;
  name: string;
  data: { id: string; team?: string; change?: string } & Partial<Record<Field, string>>;
}

/** One event reaching a follower. It left at `at`, on an access check that may be no older than `since`. */
export interface Arrival extends Span {
  event: Event;
  /** When the follower took it or declined it. */
  settledAt?: number;
  webhook?: {
    id: string;
    run: number;
    /** Why it used up no retry: it was asked to wait a second, or met a kept-alive connection that was closing. */
    excuse?: "throttled" | "stale";
  };
}

/** A cursor handed to a follower. What it passes over unsent was refused no earlier than `since`. */
export interface Mark extends Span {
  cursor: string;
  /** The event that it came with, which alone it may pass unacknowledged. */
  carrier?: string;
  truncated?: boolean;
  /** It came in a `gap` body. */
  isGap?: boolean;
}

export interface Follower {
  mode: "webhook" | "poll" | "stream";
  /** null for the workspace key, which may see everything. */
  subject: string | null;
  name: string;
  /** Its watch's filter. */
  priority?: string;
  arrivals: Arrival[];
  marks: Mark[];
  /** When it was told that its subject has left. */
  endedAt?: number;
  /** Each time that it was told to link a token. */
  unlinkedAt: number[];
}

export class History {
  readonly facts = new Map<string, Fact>();
  readonly users = new Map<string, User>();
  readonly followers: Follower[] = [];
  /** Whether the server could be unable to question the host, or to keep the answers. */
  readonly isCutOff = new Timeline(false);
  /** Whether the app could be failing to answer for someone, or the server yet to find that it is back. */
  readonly isAppFailing = new Timeline(false);
  /** How far the app's API is behind its database. */
  readonly appLagMs = new Timeline(0);
  /** The event type that is paused for certain. */
  readonly paused = new Timeline<string | null>(null);
  readonly clockShift = new Timeline(0);
  /** Answers that are wrong whatever else happened. */
  readonly surprises: string[] = [];

  follow(mode: Follower["mode"], subject: string | null, name: string, priority?: string): Follower {
    const follower = { mode, subject, name, priority, arrivals: [], marks: [], unlinkedAt: [] };
    this.followers.push(follower);
    return follower;
  }
}

export function factOf({ name, data }: Pick<Event, "name" | "data">): string {
  return [name, data.id, data.change].filter(Boolean).join(" ");
}

export function labelOf({ mode, subject, name, priority }: Follower): string {
  return [subject ?? "workspace", mode, name, priority].filter(Boolean).join("/");
}

/** Each event type has one follower that may see all of it, and whose receiver always answers. */
export function isWitness({ subject }: Follower): boolean {
  return subject === null || subject === ADMIN;
}

export async function whileSet(flag: Timeline<boolean>, work: () => Promise<void>): Promise<void> {
  flag.change(true, { since: now(), at: now() });
  await work();
  flag.change(false, { since: now(), at: now() });
}

export function timed(work: () => void): Span {
  const since = now();
  work();
  return { since, at: now() };
}
