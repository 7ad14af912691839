// The server

// Errors
export { InvalidEvent } from "./detect/push.ts";
// What can be passed in
export type { Clock } from "./runtime/clock.ts";
export { UsageError } from "./runtime/errors.ts";
export type { Logger } from "./runtime/logger.ts";
// Sources
export type { EventType, Row, ScopeRule, Source, Subject, Tool } from "./source/contract.ts";
export type { Detection } from "./source/detection.ts";
export { createSqlSource } from "./source/sql/source.ts";
export { createWakeline, type Wakeline, type WakelineOptions } from "./wakeline.ts";
export type { HostSignIn } from "./web/people.ts";
export type { Resolver } from "./webhooks/address-guard.ts";
