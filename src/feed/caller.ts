import type { Subject } from "../source/contract.ts";
import type { Binding } from "./access/holder.ts";

/** Who is asking, through which connection. */
export interface Caller extends Binding {
  connectionId: string;
  /** null for a workspace key, which skips the member check and holds every id. */
  subject: Subject;
  /** The reading tools that it may call, or null for all of them. */
  tools: readonly string[] | null;
  /** The writing tools that it may call. Only "all" takes in those that are added later. */
  acts: readonly string[] | "all";
  /** Those of its `acts` that wait for its person's approval. */
  asks: readonly string[] | "all";
  /** The OAuth client, if it came through one. */
  clientId: string | null;
  /** When a credential that we cannot check again runs out. No lease or stream outlasts it. */
  expiresAt?: number;
}

/** Who a connection acts as now, or undefined once it has ended. */
export type FindCaller = (connectionId: string) => Caller | undefined;

/** A caller, or someone who is about to become one. */
export type Person = Pick<Caller, "subject" | "since" | "suspendedAt" | "tools" | "acts">;

export function mayCall({ subject, tools, acts }: Person, tool: string, writes = false): boolean {
  // A workspace key is nobody, so it has nobody to act as.
  if (writes) return subject !== null && (acts === "all" || acts.includes(tool));
  return tools === null || tools.includes(tool);
}

export function mayAct({ subject, acts }: Person): boolean {
  return subject !== null && acts.length > 0;
}

export function asksFirst({ asks }: Pick<Caller, "asks">, tool: string): boolean {
  return asks === "all" || asks.includes(tool);
}

/** What per-subject limits count by. A workspace key is its own subject. */
export function ownerOf(caller: Pick<Caller, "subject" | "connectionId">): string {
  return caller.subject === null ? `workspace:${caller.connectionId}` : `subject:${caller.subject}`;
}
