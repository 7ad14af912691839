import type { Generated, Selectable } from "kysely";
import type { EndReason, Failure, MessageKind, Outcome } from "./delivery-states.ts";

/** A row of a table, as it is read. */
export type Stored<Name extends keyof Tables> = Selectable<Tables[Name]>;

/** Every table as it is after the last migration. Times are milliseconds since 1970. */
export type Tables = LogTables & DetectionTables & AccessTables & DeliveryTables & AuthTables & AgentTables;

/** Ties a row to one holder of its subject's id. `feed/access/holder.ts` explains the values. */
type Binding = { since: Generated<string | null>; suspendedAt: number | null };

interface LogTables {
  /** The event log. `data` is JSON; `scope` is JSON of scope column → id; `rowKey` is JSON of a RowKey. */
  events: {
    seq: Generated<number>;
    id: string;
    name: string;
    recordedAt: number;
    data: string;
    scope: string;
    rowKey: string | null;
    /** JSON of the names of the columns in `rowKey`. */
    keyedBy: string;
    addressee: string | null;
    actor: string | null;
    /** When its values were read from the host, if that was before it was recorded. */
    foundAt: number | null;
    /** A Cause as JSON, where an agent's write has or may have made the event. */
    cause: string | null;
  };
  /** One row per run of the server. Cursors name theirs, which is how a restored log is recognised. */
  epochs: { id: string; cursorKey: Buffer; lastSeq: number | null; endedAt: number | null };
  /** Event types that the operator has paused. A row outlives its release by a day, and stops the retention at `keepsFrom`. */
  pauses: { name: string; pausedAt: number; keepsFrom: number; releasedAt: number | null };
  /** Each event type's last discard. Its events up to `throughSeq` go to nobody who has not had them. */
  discards: {
    name: string;
    throughSeq: number;
    /** When a discard last dropped held events, which had no place in the log for a cursor to be behind. */
    heldDroppedAt: number | null;
    /** 1 if held events were dropped that the webhooks have yet to be told of. */
    hadHeld: number;
    /** 1 once the server has dropped those events from every webhook's queue. */
    isApplied: number;
  };
}

interface DetectionTables {
  /** How each event type's last sweep went. `error` is null after a good one. */
  sweeps: { name: string; attemptedAt: number; succeededAt: number | null; error: string | null };
  /** Where each event type's detector stands. `state` is JSON that only that mode's detector reads. */
  checkpoints: { id: Generated<number>; name: string; mode: string; state: string };
  /** The rows that a detector knows. `typeId` is a checkpoint's id, and `rangeId` a key range's or else a RowState. */
  seenRows: {
    id: Generated<number>;
    typeId: number;
    key: string;
    value: string;
    rangeId: number;
    leftAt: number | null;
    /** The low bits of the database's fingerprint of exactly the row that `value` was made of, if they are known. */
    fingerprint: number | null;
    /**
     * What came of the app's latest change of a row. It is null, and takes one byte, for a row that a baseline or an edit
     * of the query brought in. An earlier release did not record it, so its rows have "unknown".
     */
    outcome: "event" | "unmatched" | "unknown" | null;
  };
  /** Each range holds the keys from its `start` to the next one's. One without a digest has to be read. */
  keyRanges: {
    id: Generated<number>;
    typeId: number;
    position: number;
    start: string | null;
    digest: string | null;
    rows: number;
    isBaseline: number;
  };
  /** Changed rows that are left alone for `settleSeconds`. */
  restingRows: { typeId: number; key: string; since: number };
  /** Rows that could not become events. */
  rejectedRows: { id: Generated<number>; name: string; foundAt: number; reason: string; row: string };
  /** The ids that pushed events came with, so that a repeat is ignored. */
  pushedIds: { name: string; id: string; pushedAt: number };
  /** How many calls of each hook have come to each end. Nothing else is kept of a refused one. */
  hookCalls: { hook: string; outcome: Taken | Refused; count: number; lastAt: number };
  /** Events that were found together and are not in the log. `reason` is why they are, or may come to be, held. */
  heldBatches: {
    id: Generated<number>;
    name: string;
    state: "counting" | "held" | "released" | "discarded";
    finder: "push" | "look" | "comparison" | "recheck";
    reason: "burst" | "surfaced" | "repeated" | "edited" | "database";
    since: number;
    count: number;
  };
  /** `event` is a NewEvent as JSON, and `foldBy` the columns that coalescing groups it by. */
  heldEvents: { id: Generated<number>; batchId: number; event: string; foldBy: string };
  /** How many events came in each second of the last minute, for the types that have `holdOver`. */
  arrivals: { name: string; second: number; count: number };
  /** Open coalescing windows. `pending` is the latest folded event as JSON. */
  folds: { name: string; groupKey: string; endsAt: number; pending: string | null };
  /** The last change of each row in a coalescing window. `seq` is 0 until the window's event is recorded. */
  foldedRows: {
    id: Generated<number>;
    seq: number;
    name: string;
    groupKey: string;
    rowKey: string;
    data: string;
  };
}

type Taken = "recorded" | "repeated" | "unmatched" | "rejected";
type Refused = "unsigned" | "wrong_signature" | "stale" | "unreadable" | "over_limit";

interface AccessTables {
  /** The scope that a row was last seen in, where that is not the one recorded. It outlives the row. */
  movedRows: { name: string; rowKey: string; scope: string; seenAt: number; keyedBy: string };
  /** At most one row: when every connected subject was found to be gone at once. */
  userReloads: { startedAt: number };
  /** Who reads which event type, in any mode. The events after `afterSeq` are asked about for them. */
  readers: Binding & { name: string; subject: string; slot: number; afterSeq: number; readAt: number };
  /** What each reader's watches of a type filter by, as JSON of [field, values] pairs. */
  readerFilters: { subject: string; name: string; filters: string; readAt: number };
  /**
   * Who may see an event. `list` is JSON of its distinct verdicts. `bySlot` has a character for each reader: "0" for
   * the first of those, "1" for the next, and so on through Unicode. A reader past its end has the first.
   */
  verdicts: { seq: number; list: string; bySlot: string; isOpen: 0 | 1 };
  /** Events that had a yes, and were refused when their turn came. */
  withheld: { connectionId: string; seq: number; at: number };
}

interface DeliveryTables {
  /** Polls, streams and waits, and webhooks that their person has stopped. `summary` is a WatchSummary, as JSON. */
  watches: {
    id: string;
    connectionId: string;
    name: string;
    summary: string;
    mode: "poll" | "stream" | "wait" | "webhook";
    askedAt: number;
    stoppedAt: number | null;
    /** Where a stopped webhook was sent. */
    host: string | null;
    /** An ArgumentList, as JSON. */
    arguments: string;
    startedAt: number;
    /** The earliest place in the log that its client has asked from. */
    startedAfter: number;
    /** The latest events that its client was handed: each one's `seq` after a space. The front is cut off anywhere. */
    sent: Generated<string>;
  };
  subscriptions: {
    id: string;
    connectionId: string;
    subject: string | null;
    name: string;
    /** Canonical JSON. */
    arguments: string;
    url: string;
    client: "declaring" | "other" | "chatgpt";
    secret: string;
    oldSecret: string | null;
    rotatedAt: number | null;
    createdAt: number;
    expiresAt: number;
    /** Events after this one join its backlog as they are recorded. */
    liveAfter: number;
    /** The events that have had no attempt yet, as JSON: ranges of the log, in order. */
    backlog: string;
    /** Makes the `webhook-id` of its events, for clients that want those random. */
    messageKey: string;
    /** The last pause that its receiver asked for. */
    throttledAt: number | null;
    throttledUntil: number | null;
    lastDeliveryAt: number | null;
    lastError: Failure | null;
    failedSince: number | null;
    /** Set while the client has yet to be told that it missed an event. */
    missedAt: number | null;
    endedAt: number | null;
    endReason: EndReason | null;
    /** When, since its last refresh, the host could not say who was calling. */
    outageAt: number | null;
    /** Where it stood if it then lapsed. */
    resumeCursor: string | null;
    /** The earliest place that it has been owed events from, also in an earlier life under its id. */
    startedAfter: number;
  };
  /** One row: the last event that has been offered to every subscription that wants it. */
  fanOut: { throughSeq: number };
  /** Retries, redeliveries and control bodies. Only an "event" has a `seq`; only the others have a `body`. */
  outbox: {
    subscriptionId: string;
    kind: MessageKind;
    seq: number;
    /** The `webhook-id`, where that is not the event's own id. */
    messageId: string | null;
    body: string | null;
    attempts: number;
    /** 0 for "at once". */
    dueAt: number;
    /** 1 once it has had its early retry. */
    wasEarly: Generated<number>;
  };
  /** The delivery log. */
  attempts: {
    id: Generated<number>;
    subscriptionId: string;
    kind: MessageKind;
    seq: number;
    number: number;
    at: number;
    outcome: Outcome;
    status: number | null;
    error: Failure | null;
    /** The `eventId` of a test, which is not in the log. */
    testId: string | null;
  };
  /** A connection's last failed attempt to subscribe to an event, until one succeeds. */
  failedVerifications: { connectionId: string; name: string; origin: string; reason: string; at: number };
  /** What each event type looked like at the last start, to tell an additive change from a breaking one. */
  eventSchemas: { name: string; payloadSchema: string };
}

interface AuthTables {
  connections: Binding & {
    id: string;
    /** Our key, our OAuth grant, an outside issuer's token, or a caller that an embedding host vouches for. */
    kind: "key" | "grant" | "outside" | "host";
    role: "subject" | "workspace" | "ingest" | "metrics" | "admin";
    subject: string | null;
    /** What people call it: a key's label, or an OAuth client's name. */
    label: string | null;
    clientId: string | null;
    /** A JSON list of tool names, or null for all of them. */
    tools: string | null;
    keyHash: string | null;
    createdAt: number;
    lastUsedAt: number | null;
    revokedAt: number | null;
    /** JSON: the names of the writing tools that it may call, or "all". */
    acts: Generated<string>;
    /** JSON: those of its `acts` that ask first, or "all". */
    asks: Generated<string>;
  };
  /** One-time sign-in codes. `usedBy` is a digest of the name of the browser that has used one. */
  invites: Binding & { codeHash: string; subject: string; expiresAt: number; usedBy: string | null };
  /** Browsers in which a person is signed in. `name` is what the way of signing in called them. */
  signIns: Binding & { tokenHash: string; subject: string; expiresAt: number; name: string | null };
  /** Browsers that are signed in to /admin, each with the admin key that it used. */
  adminSignIns: { tokenHash: string; connectionId: string; expiresAt: number };
  /** When a person was last offboarded. Kept for good, since an outside issuer's token may last any time. */
  offboardings: { subject: string; at: number };
  /** Two rows, made on first use and kept for good. */
  oauthKeys: { name: "signing" | "registration"; value: string };
  /** Registered clients, and the last good metadata document of each client that was given a grant. */
  oauthClients: { id: string; metadata: string; expiresAt: number };
  oauthTokens: {
    hash: string;
    kind: TokenKind;
    /** Its grant. */
    connectionId: string;
    /** The endpoint's URL when it was issued. */
    resource: string;
    /** What oidc-provider needs back, as JSON, without the token itself. */
    payload: string;
    /** When a code or refresh token was first exchanged. */
    spentAt: number | null;
    expiresAt: number;
    /** The consent that it descends from. Each install of a client has its own, within one connection. */
    grantId: string;
  };
  /** Each person's own token for the app, encrypted. `refusedAt` is set while the app does not accept it. */
  accounts: Binding & {
    subject: string;
    name: string | null;
    sealed: Buffer;
    linkedAt: number;
    refusedAt: number | null;
    /** The `api.url` that it was linked at. It is null from the upgrade until the server starts. */
    url: string | null;
  };
}

interface AgentTables {
  toolCalls: {
    id: Generated<number>;
    connectionId: string;
    subject: string | null;
    tool: string;
    calledAt: number;
    outcome: "ok" | "refused" | "invalid" | "failed" | "unknown" | "waiting" | "declined" | "expired";
    writes: 0 | 1;
    /** A write's method and path, and why a call failed. It holds no body. */
    detail: string | null;
    /** For a write's person: what it was aimed at, where to see that, and why it was not done. */
    item: string | null;
    link: string | null;
    reason: string | null;
  };
  /** How deep in an exchange each connection is, per item. `seq` is the last event that counted. */
  turns: {
    connectionId: string;
    item: string;
    rootSeq: number;
    turn: number;
    seq: number;
    givenAt: number;
    isAnswered: 0 | 1;
  };
  /** The writes whose events may still be found. */
  writes: {
    id: Generated<number>;
    connectionId: string;
    subject: string;
    tool: string;
    item: string | null;
    rootSeq: number;
    turn: number;
    beganAt: number;
    /** Far in the future while it is being made. */
    endedAt: number;
    /** The marks of its arguments and of its answer, as JSON. There is no answer unless it is known to be done. */
    asked: string;
    answered: string | null;
    /** JSON: the event types in which its event has been found. */
    caused: Generated<string>;
  };
  /** Events on their way to the log, until it is known whether a write caused them. */
  untracedEvents: { id: Generated<number>; name: string; event: string; foldBy: string };
  /** Writes that had to ask. Whether one still waits is its call's `outcome`. */
  approvals: {
    id: string;
    callId: number;
    /** The same for the same call. */
    digest: string;
    title: string;
    /** JSON, as the agent sent it. */
    arguments: string;
    /** Its tool asks first, or agents have answered each other for too many turns. */
    why: "asks" | "turns";
    rootSeq: number;
    turn: number;
    expiresAt: number;
    approvedAt: number | null;
    /** What the tool told the agent, once it has run. */
    result: string | null;
  };
}

export type TokenKind = "AuthorizationCode" | "AccessToken" | "RefreshToken";
