import { z } from "zod";
import { type JsonSchema, toJsonSchema } from "../runtime/json-schema.ts";
import type { RequestTool } from "./api/contract.ts";
import type { EventType, Guarded, ScopeRule, Source, Tool } from "./contract.ts";
import { type DiffDetection, isList, keyColumns } from "./detection.ts";
import { linkColumns } from "./link.ts";
import { type Report, refuseMistakes, under } from "./report.ts";

export type { JsonSchema };

/** An event type once checked, with what the rest of Wakeline derives from it. */
export interface EventKind extends EventType {
  name: string;
  filters: readonly string[];
  /** The JSON Schema of each payload field, with `change` for a diff. */
  fields: Record<string, JsonSchema>;
  /** The fields that `text` searches: all but numbers, booleans and times. */
  textFields: string[];
  /** The arguments that its reading tool cannot do without, which name the item that the event is about. */
  itemColumns: string[];
  /** The columns that are never left out of an event: its key, scopes, `to` and addressee, its tool's arguments, a diff's `change`. */
  ids: string[];
  withItem: readonly string[];
  /** Some tool may write, so an agent can cause it. */
  mayBeByAgent: boolean;
  /** Its reading tool, where that is a request: the event goes only to those for whom that request succeeds. */
  confirmedBy?: RequestTool;
}

export type AnyTool = Tool | RequestTool;

/** A source's event types and tools. Maps, because callers choose the names that are looked up. */
export interface Catalog {
  events: Map<string, EventKind>;
  tools: Map<string, AnyTool>;
  /** The lists of columns that name an item: what each reading tool cannot do without. The longest come first. */
  itemShapes: string[][];
}

export const WAIT_TOOL = "wait_for_events";
export const APPROVAL_TOOL = "approval_status";
export const BY_AGENT_FIELD = "byAgent";
export const INCLUDE_OWN_ARGUMENT = "includeOwn";
export const SKIP_OWN_ARGUMENT = "skipOwn";

// MCP's rule for tool names. It also keeps a name safe in the Mcp-Name header.
const NAME = /^[A-Za-z0-9_.-]{1,128}$/;
const RESERVED_FIELDS = ["tool", "url"];

/** Checks a source, and throws a UsageError that lists every mistake by its key. */
export function createCatalog(source: Source): Catalog {
  const events = Object.entries(source.events ?? {});
  const tools = new Map(Object.entries<AnyTool>({ ...source.tools, ...source.api?.tools }));
  refuseMistakes((report) => {
    for (const [name, type] of events) checkEvent(under(report, "events", name), name, type, source);
    for (const [name, tool] of tools) checkTool(under(report, "tools", name), name, tool, source);
    if (source.isMember && source.api?.whoami.since)
      report(["api", "whoami", "since"], "would take the place of source.member; remove one of the two");
  });
  const mayBeByAgent = source.upstream !== undefined || [...tools.values()].some(({ writes }) => writes);
  return {
    events: new Map(events.map(([name, type]) => [name, { ...toKind(type, source), name, mayBeByAgent }])),
    tools,
    itemShapes: itemShapesOf([...tools.values()]),
  };
}

function itemShapesOf(tools: AnyTool[]): string[][] {
  const shapes = tools.filter(({ writes, lists }) => !writes && !lists).map(requiredIn);
  const distinct = new Map(shapes.map((columns) => [columns.toSorted().join(), columns]));
  return [...distinct.values()].filter((columns) => columns.length > 0).sort((a, b) => b.length - a.length);
}

/** The `payloadSchema` that `events/list` shows: the declared fields, and those that Wakeline adds. */
export function payloadSchemaOf(kind: EventKind): JsonSchema {
  const { required = [] } = toJsonSchema(kind.payload);
  const text: JsonSchema = { type: "string" };
  const byAgent = kind.mayBeByAgent && {
    [BY_AGENT_FIELD]: kind.fields[BY_AGENT_FIELD] ?? { type: "boolean" as const },
  };
  return {
    type: "object",
    properties: { ...kind.fields, ...(kind.link && { url: text }), ...byAgent, tool: text },
    required: [...required, "tool"],
  };
}

/** A scope rule as [scope, column] pairs. */
export function scopeEntries(rule: ScopeRule = "everyone"): [scope: string, column: string][] {
  return rule === "everyone" ? [] : Object.entries(rule);
}

type Routed = Partial<Pick<EventType, "scope" | "addressee" | "to" | "actor" | "coalesce" | "link">>;

/** The columns that an event needs besides its payload. None of them is sent, except inside the link. */
export function routingColumns(type: Routed): string[] {
  const { actor, coalesce, link = "" } = type;
  return [...accessColumns(type), ...(actor ? [actor] : []), ...(coalesce?.by ?? []), ...linkColumns(link)];
}

/** The columns that decide who gets an event. */
function accessColumns({ scope, addressee, to }: Routed): string[] {
  return [...scopeEntries(scope).map(([, column]) => column), addressee?.field, to].flatMap(
    (one) => one || [],
  );
}

function toKind(type: EventType, { api, tools }: Source): Omit<EventKind, "name" | "mayBeByAgent"> {
  const payload = payloadOf(type);
  const fields = (toJsonSchema(payload).properties ?? {}) as EventKind["fields"];
  const itemColumns = requiredIn(tools?.[type.tool]);
  const confirmedBy = api?.tools[type.tool];
  const { detect } = type;
  const asked = Object.keys(confirmedBy?.input.shape ?? {}).map((argument) => argument.toLowerCase());
  const columns = [...Object.keys(fields), ...routingColumns(type)];
  return {
    ...type,
    payload,
    filters: type.filters ?? [],
    withItem: type.withItem ?? [],
    fields,
    textFields: Object.keys(fields).filter((field) => mayBeText(fields[field] ?? {})),
    ids: [
      ...(detect && detect.mode !== "custom" ? keyColumns(detect) : []),
      ...(detect?.mode === "diff" ? ["change"] : []),
      ...accessColumns(type),
      ...itemColumns,
      ...(type.fixed ?? []),
      ...columns.filter((column) => asked.includes(column.toLowerCase())),
    ],
    itemColumns,
    confirmedBy,
  };
}

function mayBeText({ type, format, anyOf }: JsonSchema): boolean {
  if (anyOf) return anyOf.some(mayBeText);
  return format !== "date-time" && !["integer", "number", "boolean", "null"].includes(String(type));
}

function requiredIn(tool: AnyTool | undefined): string[] {
  const fields = Object.entries<z.ZodType>(tool?.input?.shape ?? {});
  return fields.filter(([, schema]) => !schema.safeParse(undefined).success).map(([name]) => name);
}

function payloadOf({ payload, detect }: EventType): z.ZodObject {
  if (detect?.mode !== "diff") return payload;
  return payload.extend({ change: z.enum(Object.keys(detect.changes)) });
}

function checkGuarded(report: Report, name: string, { scope }: Guarded, source: Source): void {
  if (!NAME.test(name)) report([], "a name has at most 128 letters, digits, dots, dashes and underscores");
  if (scope === "everyone") return;
  if (typeof scope !== "object" || Object.keys(scope ?? {}).length === 0)
    report(
      "scope",
      'say who may see it, as { "scope name": "column" }, or open it to all members with "everyone"',
    );
  else if (!source.holds || !source.isMember)
    report("scope", "a source with scopes needs both isMember() and holds()");
}

function checkTool(report: Report, name: string, tool: AnyTool, source: Source): void {
  const { link = "", input } = tool;
  checkGuarded(report, name, tool, source);
  if (name === WAIT_TOOL) report([], "this tool is built in; choose another name");
  if (link && !/^https?:\/\//i.test(link)) report("link", "must start with https:// or http://");
  for (const name of linkColumns(link).filter((name) => !input?.shape[name]))
    report("link", `{${name}} is not one of its arguments`);

  // A row's scope is checked after a read. Before a write or a request, there is only the input to go by.
  if (!("request" in tool) && (!tool.writes || tool.target)) return;
  const orTarget = "request" in tool ? "" : ", or in the row that target() returns";
  for (const [, column] of scopeEntries(tool.scope).filter(([, column]) => !input?.shape[column]))
    report("scope", `"${column}" is checked before the tool runs, so it must be in its input${orTarget}`);
}

function checkEvent(report: Report, name: string, type: EventType, source: Source): void {
  const { detect, holdOver } = type;
  checkGuarded(report, name, type, source);
  if (!type.tool) report("tool", "name the tool that reads this event's detail");
  if (!type.payload?.shape)
    return void report("payload", "declare the fields that leave, with z.object({ … })");
  const request = source.api?.tools[type.tool];
  if ((request ?? source.tools?.[type.tool])?.writes)
    report("tool", `"${type.tool}" writes; name the tool that reads the detail`);
  else if (request) checkConfirmation(report, type, requiredIn(request));

  const fields = Object.keys(payloadOf(type).shape);
  const reserved = detect?.mode === "diff" ? [...RESERVED_FIELDS, "change"] : RESERVED_FIELDS;
  for (const field of reserved.filter((field) => field in type.payload.shape))
    report(["payload", field], "Wakeline fills in this field; choose another name");
  for (const key of ["filters", "withItem"] as const) {
    for (const field of type[key]?.filter((field) => !fields.includes(field)) ?? [])
      report(key, `"${field}" is not a payload field (${fields.join(", ")})`);
  }
  if (type.filters?.includes(SKIP_OWN_ARGUMENT))
    report("filters", `"${SKIP_OWN_ARGUMENT}" is a built-in argument; rename the field`);
  if (type.hook && detect) report("hook", 'an event has "hook" or "detect", not both');
  if (type.settleSeconds && (detect?.mode ?? "custom") === "custom")
    report("settleSeconds", "only an append or a diff can read a row again; take it out");
  if (holdOver !== undefined && !(Number.isInteger(holdOver) && holdOver >= 1))
    report("holdOver", "give a whole number of events per minute, such as 100");
  if (type.addressee && !(source.holds && source.isMember))
    report("addressee", "a source with addressees needs both isMember() and holds()");
}

/** Checks that the app can be asked about each event, by a request that takes the `needed` arguments. */
function checkConfirmation(report: Report, type: EventType, needed: string[]): void {
  const { tool, detect, payload } = type;
  if (detect?.mode === "diff") checkRemoval(report, type, detect, needed);
  if (detect && !detect.locate && !isList(detect))
    report("detect", `"${tool}" is asked about the row as it is now, so this needs locate()`);
  for (const field of detect ? [] : needed.filter((field) => !payload.shape[field]))
    report("payload", `"${tool}" needs ${field} to confirm this event, so add it`);
}

/** The app can only be asked about what outlives a removed row, and by the columns of it that were kept. */
function checkRemoval(report: Report, type: EventType, detect: DiffDetection, needed: string[]): void {
  const rules = Object.entries(detect.changes);
  const [change] = rules.find(([, rule]) => rule === "removed") ?? [];
  if (change === undefined) return;
  const key = keyColumns(detect);
  if (rules.some(([, rule]) => rule !== "removed") || key.every((column) => needed.includes(column)))
    return void report(
      ["detect", "changes", change],
      `a deleted item can be confirmed for nobody, since "${type.tool}" would not find it. Make the removal an event of its own, whose tool reads the item's parent, or is a query with a scope`,
    );
  const kept = [...key, ...Object.keys(type.payload.shape), ...routingColumns(type)];
  for (const column of needed.filter((column) => !kept.includes(column)))
    report("payload", `"${type.tool}" needs ${column} to confirm a removal, so add it`);
}
