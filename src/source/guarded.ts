export type Awaitable<T> = T | Promise<T>;

/** Column name → value. */
export type Row = Record<string, unknown>;

/** The host's own stable user id. A workspace key has none. */
export type Subject = string | null;

/** Scope name → the column whose value the caller must hold. Every entry must hold; NULL is held by nobody. */
export type ScopeRule = "everyone" | Record<string, string>;

/** What events and tools share: who is offered them, and which of their rows each caller gets. */
export interface Guarded {
  description: string;
  scope: ScopeRule;
  /** It exists only for callers for whom this is true. */
  offeredIf?(subject: Subject): Awaitable<boolean>;
}
