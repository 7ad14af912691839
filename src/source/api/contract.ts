import type { z } from "zod";
import type { Guarded, ToolNotes } from "../guarded.ts";

export const METHODS = ["get", "post", "put", "patch", "delete"] as const;

/** A server of the app's that is called as one person. A header may hold `{token}` or `{subject}`. */
export interface AppServer {
  url: string;
  headers: Record<string, string>;
}

/** The app's own HTTP API, through which people sign in, are asked about, and act. */
export interface ApiSettings extends AppServer {
  /** What turns a person's linked secret into a session, where the app takes no token with each request. */
  login?: Steps;
  /** The request that says whose a token is, and where in its answer the id and the name are. */
  whoami: {
    request: RequestTemplate;
    subject: string;
    name?: string;
    /** What tells two holders of one id apart. With it, `whoami` stands in for `isMember`. */
    since?: string;
    /** Requests that a new token must also be allowed, where a token can have too few scopes to be of use. */
    alsoGet: RequestTemplate[];
  };
  /** JSONata for the reason in a 2xx answer that is a refusal. It gives nothing for any other answer. */
  error?: string;
  /** Where a person finds their token: a path under `url`, or a URL. */
  tokenPage?: string;
  /** What to tell a person about the token: which scopes to tick, or how it is written. */
  tokenHelp?: string;
  /** The most requests that the app gets at once. */
  concurrency: number;
  tools: Record<string, RequestTool>;
}

/** A tool that is one request to the app's API, made as the caller. */
export interface RequestTool extends Guarded, ToolNotes {
  input: z.ZodObject;
  writes: boolean;
  request: RequestTemplate;
  /** JSONata that is true of an answer that shows an event's item. The row's columns are its variables. */
  found?: string;
  /** A read that follows a write, for an app that answers "done" to a change that it has ignored. */
  readBack?: RequestTemplate;
}

/** One argument → each of its values → a path. The first stands in for an absent argument, and "*" for any other value. */
export type PathChoice = Record<string, Record<string, string>>;

/** How many segments of a path an argument spans. "escaped" is one, in which a / is sent as %2F. */
export type Segments = number | "any" | "escaped";

/** Requests that are made in order. What each picks is a placeholder of its name for all that follows. */
export type Steps = Record<string, RequestTemplate>;

/** Every request is one of these: a tool's, `whoami`, a `readBack`, a `before` and a step of `api.login`. */
export interface RequestTemplate {
  method: (typeof METHODS)[number];
  /** It changes nothing, so it may be repeated. */
  reads: boolean;
  /** False for a read that must be answered at its own address. A write never follows one. */
  followsRedirects?: boolean;
  /** With its query, and `{name}` for each argument. */
  path: string | PathChoice;
  headers?: Record<string, string>;
  body?: unknown;
  form?: Record<string, unknown>;
  before?: Steps;
  /** A JSONata expression for the part of the answer to return. Arguments are its variables. */
  pick?: string;
  /** What it means when `pick` finds nothing. */
  otherwise?: string;
  /** The arguments that are not one plain segment in a path. */
  segments?: Record<string, Segments>;
  /** The lists that are sent as one text, each with what stands between its items. */
  separators?: Record<string, string>;
  /** The arguments that are not sent as they are given, each with the JSONata that converts it. */
  conversions?: Record<string, string>;
}

/** What `api.login` left: cookies, and the values that its steps picked. */
export interface Session {
  readonly values: Record<string, unknown>;
  cookieHeader(url: string): string;
  keepCookies(url: string, headers: Headers): void;
  /** Name → value. */
  cookies(): Record<string, string>;
}

/** Whom a request is made as. There is no token where the headers name only the subject. */
export interface Login {
  subject: string;
  token?: string;
  /** As JSON it is only an id, so two logins are equal just when their sessions are the same. */
  session?: Session;
  /** Since when the app has been asked with this login, and with no other. */
  madeAt?: number;
}
