import type { z } from "zod";
import type { Guarded, ToolNotes } from "../guarded.ts";
import type { ApiConfig, RequestConfig, Spelling } from "./config.ts";
import type { Session } from "./session.ts";

/** The app's own HTTP API, through which people sign in, are asked about, and act. */
export interface ApiSettings extends ApiConfig {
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

/** A request whose placeholders have yet to be filled. */
export interface RequestTemplate extends RequestConfig {
  /** By the argument's name. They hold in the steps of `before` too. */
  spellings?: Record<string, Spelling>;
  /** False for a read that must be answered at its own address. A write never follows a redirect. */
  followsRedirects?: boolean;
}

/** Whom a request is made as. There is no token where the headers name only the subject. */
export interface Login {
  subject: string;
  token?: string;
  session?: Session;
  /** Since when the app has been asked with this login, and with no other. */
  madeAt?: number;
}
