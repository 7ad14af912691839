export type Awaitable<T> = T | Promise<T>;

/** Column name → value. */
export type Row = Record<string, unknown>;

/** The host's own stable user id. A workspace key has none. */
export type Subject = string | null;

/** Scope name → the column whose value the caller must hold. Every entry must hold; NULL is held by nobody. */
export type ScopeRule = "everyone" | Record<string, string>;

/** What a tool of any kind may say for people, and of what it writes. */
export interface ToolNotes {
  /** A few words for people, such as "Reply to a ticket". Default: the first sentence of its description, if that is short. */
  title?: string;
  /** For a tool that writes: false if it only adds, as a comment does. Clients ask before the other kind. */
  destructive?: boolean;
  /** For a tool that writes: where a person sees its item, with `{argument}` placeholders. Default: an event's link that fits. */
  link?: string;
  /** For a tool that writes: the event types that it causes. An event of another type always wakes its agent. Default: any. */
  causes?: readonly string[];
  /** For a tool that lists or searches, so that its arguments name no item. */
  lists?: boolean;
}

/** What events and tools share: who is offered them, and which of their rows each caller gets. */
export interface Guarded {
  description: string;
  scope: ScopeRule;
  /** It exists only for callers for whom this is true. */
  offeredIf?(subject: Subject): Awaitable<boolean>;
}
