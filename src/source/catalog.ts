import { z } from "zod";
import { type ConfigProblem, InvalidConfig, problemAt, under } from "../runtime/explain.ts";
import { type JsonSchema, toJsonSchema } from "../runtime/json-schema.ts";
import type { RequestTool } from "./api/contract.ts";
import type { EventType, Guarded, ScopeRule, Source, Tool } from "./contract.ts";
import { type DiffDetection, isList, keyColumns } from "./detection.ts";
import { linkColumns } from "./link.ts";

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
  const tools = Object.entries<AnyTool>({ ...source.tools, ...source.api?.tools });
  const problems = [
    ...events.flatMap(([name, type]) =>
      under(
        ["source", "events", name],
        [...guardProblems(name, type, source), ...eventProblems(type, source)],
      ),
    ),
    ...tools.flatMap(([name, tool]) =>
      under(
        ["source", "tools", name],
        [...guardProblems(name, tool, source), ...toolProblems(tool), ...noteProblems(tool)],
      ),
    ),
  ];
  if (tools.some(([name]) => name === WAIT_TOOL))
    problems.push(problemAt(["source", "tools", WAIT_TOOL], "this tool is built in; choose another name"));
  if (source.isMember && source.api?.whoami.since)
    problems.push(
      problemAt(["source", "api", "whoami", "since"], '"member" says who holds an id; remove one of the two'),
    );
  if (problems.length > 0) throw new InvalidConfig(problems);
  return {
    events: new Map(events.map(([name, type]) => [name, toKind(name, type, source)])),
    tools: new Map(tools),
    itemShapes: itemShapesOf(tools.map(([, tool]) => tool)),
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

/** The columns that an event needs besides its payload. Only the link's leave, inside the link. */
export function routingColumns(type: Partial<Omit<EventType, "payload" | "detect" | "hook">>): string[] {
  return [
    ...scopeEntries(type.scope).map(([, column]) => column),
    ...(type.addressee ? [type.addressee.field] : []),
    ...(type.to ? [type.to] : []),
    ...(type.actor ? [type.actor] : []),
    ...(type.coalesce?.by ?? []),
    ...linkColumns(type.link ?? ""),
  ];
}

function toKind(name: string, type: EventType, { api, tools, upstream }: Source): EventKind {
  const payload = payloadOf(type);
  const { properties = {} } = toJsonSchema(payload);
  const fields = properties as EventKind["fields"];
  const itemColumns = requiredIn(tools?.[type.tool]);
  const confirmedBy = api?.tools[type.tool];
  const { detect } = type;
  const asked = Object.keys(confirmedBy?.input.shape ?? {}).map((argument) => argument.toLowerCase());
  return {
    ...type,
    name,
    payload,
    filters: type.filters ?? [],
    withItem: type.withItem ?? [],
    fields,
    textFields: Object.keys(fields).filter((field) => mayBeText(fields[field] ?? {})),
    ids: [
      ...(detect && detect.mode !== "custom" ? keyColumns(detect) : []),
      ...(detect?.mode === "diff" ? ["change"] : []),
      ...scopeEntries(type.scope).map(([, column]) => column),
      ...(type.addressee ? [type.addressee.field] : []),
      ...(type.to ? [type.to] : []),
      ...itemColumns,
      ...(type.fixed ?? []),
      ...[...Object.keys(properties), ...routingColumns(type)].filter((column) =>
        asked.includes(column.toLowerCase()),
      ),
    ],
    itemColumns,
    mayBeByAgent:
      upstream !== undefined ||
      Object.values<AnyTool>({ ...tools, ...api?.tools }).some(({ writes }) => writes),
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

function* guardProblems(name: string, { scope }: Guarded, source: Source): Iterable<ConfigProblem> {
  if (!NAME.test(name))
    yield problemAt([], "a name has at most 128 letters, digits, dots, dashes and underscores");
  if (scope === "everyone") return;
  if (typeof scope !== "object" || Object.keys(scope ?? {}).length === 0) {
    yield problemAt(
      ["scope"],
      'say who may see it, as { "scope name": "column" }, or open it to all members with "everyone"',
    );
  } else if (!source.holds || !source.isMember) {
    yield problemAt(["scope"], "a source with scopes needs both isMember() and holds()");
  }
}

// A row's scope is checked after a read. Before a write or a request, there is only the input to go by.
function* toolProblems(tool: AnyTool): Iterable<ConfigProblem> {
  const isRequest = "request" in tool;
  if (!isRequest && (!tool.writes || tool.target)) return;
  for (const [, column] of scopeEntries(tool.scope)) {
    if (!tool.input?.shape[column])
      yield problemAt(
        ["scope"],
        `"${column}" is checked before the tool runs, so it must be in its input${isRequest ? "" : ", or in the row that target() returns"}`,
      );
  }
}

function* noteProblems({ link = "", input }: AnyTool): Iterable<ConfigProblem> {
  if (link && !/^https?:\/\//i.test(link)) yield problemAt(["link"], "must start with https:// or http://");
  for (const name of linkColumns(link).filter((name) => !input?.shape[name]))
    yield problemAt(["link"], `{${name}} is not one of its arguments`);
}

function* confirmationProblems(type: EventType, source: Source): Iterable<ConfigProblem> {
  const { tool: name, detect, payload } = type;
  const request = source.api?.tools[name];
  if ((request ?? source.tools?.[name])?.writes)
    yield problemAt(["tool"], `"${name}" writes; name the tool that reads the detail`);
  if (!request || request.writes) return;
  if (detect?.mode === "diff") yield* removalProblems(type, detect, requiredIn(request));
  if (detect && !detect.locate && !isList(detect))
    yield problemAt(["detect"], `"${name}" is asked about the row as it is now, so this needs locate()`);
  for (const field of detect ? [] : requiredIn(request).filter((field) => !payload.shape[field]))
    yield problemAt(["payload"], `"${name}" needs ${field} to confirm this event, so add it`);
}

/** The app can only be asked about what outlives a removed row, and by the columns of it that were kept. */
function* removalProblems(type: EventType, detect: DiffDetection, needed: string[]): Iterable<ConfigProblem> {
  const rules = Object.entries(detect.changes);
  const [change] = rules.find(([, rule]) => rule === "removed") ?? [];
  if (change === undefined) return;
  const key = keyColumns(detect);
  if (rules.some(([, rule]) => rule !== "removed") || key.every((column) => needed.includes(column)))
    return yield problemAt(
      ["detect", "changes", change],
      `a deleted item can be confirmed for nobody, since "${type.tool}" would not find it. Make the removal an event of its own, whose tool reads the item's parent, or is a query with a scope`,
    );
  const kept = [...key, ...Object.keys(type.payload.shape), ...routingColumns(type)];
  for (const column of needed.filter((column) => !kept.includes(column)))
    yield problemAt(["payload"], `"${type.tool}" needs ${column} to confirm a removal, so add it`);
}

function* eventProblems(type: EventType, source: Source): Iterable<ConfigProblem> {
  if (!type.tool) yield problemAt(["tool"], "name the tool that reads this event's detail");
  if (!type.payload?.shape) {
    yield problemAt(["payload"], "declare the fields that leave, with z.object({ … })");
    return;
  }
  yield* confirmationProblems(type, source);
  const fields = Object.keys(payloadOf(type).shape);
  const reserved = type.detect?.mode === "diff" ? [...RESERVED_FIELDS, "change"] : RESERVED_FIELDS;
  for (const field of reserved) {
    if (field in type.payload.shape)
      yield problemAt(["payload", field], "Wakeline fills in this field; choose another name");
  }
  for (const filter of type.filters ?? []) {
    if (!fields.includes(filter))
      yield problemAt(["filters"], `"${filter}" is not a payload field (${fields.join(", ")})`);
    if (filter === SKIP_OWN_ARGUMENT)
      yield problemAt(["filters"], `"${filter}" is a built-in argument; rename the field`);
  }
  for (const field of (type.withItem ?? []).filter((field) => !fields.includes(field)))
    yield problemAt(["withItem"], `"${field}" is not a payload field (${fields.join(", ")})`);
  if (type.hook && type.detect) yield problemAt(["hook"], 'an event has "hook" or "detect", not both');
  if (type.settleSeconds && (type.detect?.mode ?? "custom") === "custom")
    yield problemAt(["settleSeconds"], "only an append or a diff can read a row again; take it out");
  if (type.holdOver !== undefined && !(Number.isInteger(type.holdOver) && type.holdOver >= 1))
    yield problemAt(["holdOver"], "give a whole number of events per minute, such as 100");
  if (type.addressee && !(source.holds && source.isMember)) {
    yield problemAt(["addressee"], "a source with addressees needs both isMember() and holds()");
  }
}
