// The server
export type { Wakeline, WakelineOptions } from "./api.ts";
// The host's own sign-in, tokens and MCP server
export type { HostIdentity } from "./auth/host-identity.ts";
// Errors
export { InvalidEvent } from "./detect/push.ts";
export type { EventsExtension } from "./mcp/extension.ts";
// What else can be passed in
export type { Clock } from "./runtime/clock.ts";
export { UsageError } from "./runtime/errors.ts";
export type { Logger } from "./runtime/logger.ts";
// Sources
export type { EventType, Row, ScopeRule, Source, Subject, Tool } from "./source/contract.ts";
export { defineSource, defineTool, type EventData } from "./source/define.ts";
export type { AppendDetection, CustomDetection, Detection, DiffDetection } from "./source/detection.ts";
export { createSqlSource } from "./source/sql/source.ts";
export { createWakeline } from "./wakeline.ts";
export type { HostSignIn } from "./web/people.ts";
export type { Resolver } from "./webhooks/address-guard.ts";
