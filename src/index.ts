// The server
export type { EventsExtension, HostIdentity, HostSignIn, Wakeline, WakelineOptions } from "./embedding.ts";
// What can be passed in
export type { Clock } from "./runtime/clock.ts";
// Errors
export { InvalidEvent, UsageError } from "./runtime/errors.ts";
export type { Logger } from "./runtime/logger.ts";
export type { Resolver } from "./runtime/resolver.ts";
// Sources
export type {
  EventType,
  MemberDetails,
  Source,
  Tool,
  ToolContext,
} from "./source/contract.ts";
export { defineSource, defineTool, type EventData } from "./source/define.ts";
export type {
  AppendDetection,
  ChangeRule,
  CustomDetection,
  Detection,
  DiffDetection,
} from "./source/detection.ts";
export type { Row, ScopeRule, Subject } from "./source/guarded.ts";
export { createSqlSource, type SqlSource } from "./source/sql/source.ts";
export { createWakeline } from "./wakeline.ts";
