import type { z } from "zod";
import type { Guarded } from "../guarded.ts";

export const METHODS = ["get", "post", "put", "patch", "delete"] as const;

/** A server of the app's that is called as one person. A header may hold `{token}` or `{subject}`. */
export interface AppServer {
  url: string;
  headers: Record<string, string>;
}

/** The app's own HTTP API, through which people sign in, are asked about, and act. */
export interface ApiSettings extends AppServer {
  /** The request that says whose a token is, and where in its answer the id and the name are. */
  whoami: {
    get: string;
    subject: string;
    name?: string;
    /** Requests that a new token must also be allowed, where a token can have too few scopes to be of use. */
    alsoGet?: string[];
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
export interface RequestTool extends Guarded {
  input: z.ZodObject;
  /** True for every method but `get`. */
  writes: boolean;
  destructive?: boolean;
  request: RequestTemplate;
  /** JSONata that is true of an answer that shows an event's item. The row's columns are its variables. */
  found?: string;
  /** A `get` that follows a write, for an app that answers "done" to a change that it has ignored. */
  readBack?: RequestTemplate;
}

/** One argument → each of its values → a path. The first stands in for an absent argument. */
export type PathChoice = Record<string, Record<string, string>>;

export interface RequestTemplate {
  method: (typeof METHODS)[number];
  /** With its query, and `{name}` for each argument. */
  path: string | PathChoice;
  body?: unknown;
  /** A JSONata expression for the part of the answer to return. Arguments are its variables. */
  pick?: string;
  /** Argument → how many path segments it spans, where that is not one. */
  segments: Record<string, number>;
}

/** Whom a request is made as. There is no token where the headers name only the subject. */
export interface Login {
  subject: string;
  token?: string;
  /** Since when the app has been asked with this login, and with no other. */
  madeAt?: number;
}
