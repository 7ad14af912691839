// What a run writes down for the model. Times are on the system's monotonic clock, which the server shares.

export const now = (): number => Number(process.hrtime.bigint()) / 1e6;

export interface Span {
  since: number;
  at: number;
}

/** A value over time. While a change is being committed, a reader may find either side of it. */
export class Timeline<Value> {
  readonly #eras: (Span & { value: Value })[];

  constructor(public current: Value) {
    this.#eras = [{ value: current, since: -Infinity, at: Infinity }];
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

  during(span: Span): Value[] {
    return this.#eras
      .filter(({ since, at }) => since <= span.at && at >= span.since)
      .map(({ value }) => value);
  }
}

/** Something that happened in the host, which must become exactly one event. */
export interface Fact {
  name: string;
  at: number;
  /** The team of its row, or the team that it was pushed to. */
  team: Timeline<string>;
  /** For a document: its title, and null once it is deleted. */
  title?: Timeline<string | null>;
}

export interface User {
  isMember: Timeline<boolean>;
  teams: Timeline<string[]>;
}

export interface Event {
  eventId: string;
  name: string;
  data: { id: string; team: string; change?: string; title?: string };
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
  arrivals: Arrival[];
  marks: Mark[];
  /** When it was told that its subject has left. */
  endedAt?: number;
}

export class History {
  readonly facts = new Map<string, Fact>();
  readonly users = new Map<string, User>();
  readonly followers: Follower[] = [];
  /** Whether the server could be unable to question the host, or to keep the answers. */
  readonly isCutOff = new Timeline(false);
  /** The event type that is paused for certain. */
  readonly paused = new Timeline<string | null>(null);
  readonly clockShift = new Timeline(0);
  /** Answers that are wrong whatever else happened. */
  readonly surprises: string[] = [];

  follow(mode: Follower["mode"], subject: string | null, name: string): Follower {
    const follower = { mode, subject, name, arrivals: [], marks: [] };
    this.followers.push(follower);
    return follower;
  }
}

export function factOf({ name, data }: Pick<Event, "name"> & { data: Omit<Event["data"], "team"> }): string {
  return [name, data.id, data.change].filter(Boolean).join(" ");
}

export function labelOf({ mode, subject, name }: Follower): string {
  return `${subject ?? "workspace"}/${mode}/${name}`;
}

export function timed(work: () => void): Span {
  const since = now();
  work();
  return { since, at: now() };
}
