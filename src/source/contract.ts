import type { z } from "zod";
import type { AppServer } from "./api/config.ts";
import type { ApiSettings } from "./api/contract.ts";
import type { Detection } from "./detection.ts";
import type { Awaitable, Guarded, Row, Subject, ToolNotes } from "./guarded.ts";
import type { EventHook, Hook } from "./hooks/contract.ts";

export type { Awaitable, Guarded, Row, ScopeRule, Subject } from "./guarded.ts";

/** A yes from `isMember` that says more. */
export interface MemberDetails {
  /** Any value that tells two holders of one id apart and never changes, such as the account's creation time. */
  since?: string | number | bigint | Date | null;
  /** What pages call this person. */
  name?: string | null;
}

/**
 * A host app as Wakeline sees it: what can happen there, how to read it, and who may.
 * A question that throws counts as unanswered. Nothing is sent on it, and nothing is dropped.
 */
export interface Source<Events extends Record<string, EventType> = Record<string, EventType>> {
  events: Events;
  tools?: Record<string, Tool>;
  /** The app's own HTTP API, and the tools that are requests to it. */
  api?: ApiSettings;
  /** The product's own MCP server, whose tools appear beside these. */
  upstream?: AppServer;
  /** A config's `hooks`: the app's own webhooks, by name. */
  hooks?: Map<string, Hook>;
  /** Is this subject still a member, and who? May be left out only where every scope rule is "everyone". */
  isMember?(subject: string): Awaitable<boolean | MemberDetails>;
  /** Which of these ids, in this scope, does the subject hold? Asked only about the ids at hand. */
  holds?(subject: string, scope: string, ids: string[]): Awaitable<Iterable<string | number | bigint>>;
  /** How many ids does the subject hold in this scope? Needed only for `limits.heldPerSubject`. */
  countHeld?(subject: string, scope: string): Awaitable<number>;
  /** Calls `wake` when the host's data may have changed, until the returned function is called. */
  onChange?(wake: () => void): () => void;
  /** Text that changes with every commit in the host, if it can say. While it stays, `isMember` is asked less often. */
  commitStamp?(): Awaitable<string | undefined>;
  close?(): Awaitable<void>;
}

/** One kind of thing that happens in the host: what is sent, who may see it, and how it is found. */
export interface EventType<Payload extends z.ZodObject = z.ZodObject> extends Guarded {
  /** The tool that reads the detail. Only connections that may call it are offered the event. */
  tool: string;
  /** The only fields that leave. */
  payload: Payload;
  /** Payload fields that a subscriber may narrow by. */
  filters?: readonly string[];
  /** Where the app is asked: payload fields that whoever may read the item may know, though its answer lacks them. */
  withItem?: readonly string[];
  /** Payload fields that never change, and that go with the item as its ids do. */
  fixed?: readonly string[];
  /** A URL with `{column}` placeholders, sent as `data.url`. */
  link?: string;
  /** A row with a value in `field` goes only to watches that name that value and hold it in `scope`. */
  addressee?: { field: string; scope: string };
  /** The column that holds the only subject who gets the event, if they may see it. */
  to?: string;
  /** The column that holds the subject who caused the event. Subscribers can then pass `skipOwn`. */
  actor?: string;
  /** The first change goes out at once. Later ones in the window fold into one event at its end. */
  coalesce?: { by: readonly string[]; seconds: number };
  /** When more than this many come within a minute, they reach nobody until the operator releases them. */
  holdOver?: number;
  /** How long a detected row rests before it is read again and recorded, for apps that write it in several commits. */
  settleSeconds?: number;
  /** How changes are found. Without it, events are pushed through `emit()` or `POST /ingest`. */
  detect?: Detection;
  /** A config's way to have them pushed by one of `hooks`. */
  hook?: EventHook;
}

/** Something that an agent can call, to read an event's detail or, with `writes`, to act. */
export interface Tool<Input extends z.ZodObject = z.ZodObject> extends Guarded, ToolNotes {
  input?: Input;
  /** It changes something. Only a connection that was allowed to act may call it, and `scope` is checked first. */
  writes?: boolean;
  /** For a tool that writes: the row that it would change, whose scope columns are checked. Default: its input. */
  target?(input: z.output<Input>): Awaitable<Row | undefined>;
  /**
   * A reading tool returns every matching row, whoever asks, at once or in pages, and Wakeline keeps those that
   * the caller holds. What a writing tool returns goes to the caller as it is.
   */
  run(input: z.output<Input>, call: ToolContext): Awaitable<Row[]> | AsyncIterable<Row[]>;
}

/** What a tool is told of a call besides its input. */
export interface ToolContext {
  subject: Subject;
  /** Ends the call with a tool error that gives the agent this reason. */
  refuse(reason: string): never;
}
