// The words in which the store says what was sent, how that went, and why a subscription ended.

export type MessageKind = "event" | "gap" | "terminated" | "test";

/** Why an attempt failed, in the protocol's words. */
export type Failure = "connection_refused" | "timeout" | "tls_error" | "http_4xx" | "http_5xx";

export type EndReason =
  | "unsubscribed"
  | "lapsed"
  | "replaced"
  | "revoked"
  | "left"
  | "tool_removed"
  | "event_removed"
  | "schema_changed";

export type Outcome =
  | "delivered"
  /** It will be tried again. */
  | "failed"
  | "gave_up"
  /** The receiver asked for a pause. The attempt does not count. */
  | "throttled"
  /** The receiver answered 410 or 413. */
  | "declined"
  /** The access check said no, so nothing was sent. */
  | "refused"
  /** The event passed its retention before it could be sent. */
  | "expired";
