import { type EventKind, type JsonSchema, SKIP_OWN_ARGUMENT, scopeEntries } from "../source/catalog.ts";
import type { Subject } from "../source/contract.ts";
import { idText } from "../source/ids.ts";
import type { Needs } from "./access/check.ts";
import type { LoggedEvent } from "./event.ts";
import { invalidParams } from "./refusal.ts";

export const MAX_FILTER_VALUES = 1000;
const MAX_ARGUMENTS_LENGTH = 65_536;

/** An event type and a subscriber's arguments: what they ask for, not what they may see. */
export interface Watch {
  kind: EventKind;
  /** Payload field → the values wanted, as text. */
  filters: Map<string, Set<string>>;
  addressees: Set<string>;
  skipOwn: boolean;
}

export function parseWatch(kind: EventKind, args: Record<string, unknown> = {}): Watch {
  if (JSON.stringify(args).length > MAX_ARGUMENTS_LENGTH) {
    throw invalidParams("arguments", `longer than ${MAX_ARGUMENTS_LENGTH} characters`);
  }
  const watch: Watch = { kind, filters: new Map(), addressees: new Set(), skipOwn: false };
  for (const [name, value] of Object.entries(args)) {
    if (name === kind.addressee?.field) watch.addressees = parseValues(kind, name, value);
    else if (kind.filters.includes(name)) watch.filters.set(name, parseValues(kind, name, value));
    else if (name === SKIP_OWN_ARGUMENT && kind.actor) watch.skipOwn = parseFlag(name, value);
    else {
      const known = Object.keys(argumentsSchema(kind).properties ?? {}).join(", ") || "no arguments";
      throw invalidParams(`arguments.${name.slice(0, 100)}`, `${kind.name} takes ${known}`);
    }
  }
  return watch;
}

export function matches(watch: Watch, subject: Subject, event: LoggedEvent): boolean {
  return isMeantFor(watch, subject, event) && passesFilters(watch, event);
}

/** The part of a match that does not depend on the payload. */
export function isMeantFor(watch: Watch, subject: Subject, event: LoggedEvent): boolean {
  if (event.name !== watch.kind.name) return false;
  if (event.addressee !== null && !watch.addressees.has(event.addressee)) return false;
  return !(watch.skipOwn && subject !== null && event.actor === subject);
}

export function passesFilters({ filters }: Pick<Watch, "filters">, event: LoggedEvent): boolean {
  for (const [field, wanted] of filters) {
    // A filter on a value that is left out must neither lose the event nor give that value away.
    if (event.leftOut?.includes(field)) continue;
    const value = idText(event.data[field]);
    if (value === undefined || !wanted.has(value)) return false;
  }
  return true;
}

/** The scope ids that a watch names outright, each with the argument that names it. */
export function namedIds({ kind, filters, addressees }: Watch): { field: string; need: Needs[number] }[] {
  const named = (field: string, scope: string, ids: Iterable<string> = []): ReturnType<typeof namedIds> =>
    Array.from(ids, (id) => ({ field, need: [scope, id] }));
  return [
    ...scopeEntries(kind.scope).flatMap(([scope, column]) => named(column, scope, filters.get(column))),
    ...(kind.addressee ? named(kind.addressee.field, kind.addressee.scope, addressees) : []),
  ];
}

/** The `inputSchema` that `events/list` shows. */
export function argumentsSchema(kind: EventKind): JsonSchema {
  const properties: Record<string, JsonSchema> = {};
  const oneOrMany = (field: string, description: string): void => {
    const { description: own, ...one } = kind.fields[field] ?? { type: "string" };
    const many: JsonSchema = { type: "array", items: one, minItems: 1, maxItems: MAX_FILTER_VALUES };
    properties[field] = { description: own ? `${own}. ${description}` : description, anyOf: [one, many] };
  };
  for (const field of kind.filters) oneOrMany(field, "Only events with this value, or with any in a list");
  if (kind.addressee)
    oneOrMany(kind.addressee.field, "Also the events addressed to this one of yours, or to any in a list");
  if (kind.actor)
    properties[SKIP_OWN_ARGUMENT] = { type: "boolean", description: "Leave out events that you caused" };
  return { type: "object", properties, additionalProperties: false };
}

function parseValues(kind: EventKind, field: string, given: unknown): Set<string> {
  const values = Array.isArray(given) ? given : [given];
  if (values.length === 0 || values.length > MAX_FILTER_VALUES) {
    throw invalidParams(`arguments.${field}`, `a list holds 1 to ${MAX_FILTER_VALUES} values`);
  }
  return new Set(values.map((value) => parseValue(field, kind.fields[field] ?? {}, value)));
}

// A filter that can never match is refused, since all it would do is stay silent.
function parseValue(field: string, schema: JsonSchema, value: unknown): string {
  const refuse = (expected: string): never => {
    throw invalidParams(`arguments.${field}`, `expected ${expected}`);
  };
  const text = idText(value) ?? refuse("one value or a list of values");
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) refuse("a string for a number this large");
  if (schema.enum && !schema.enum.map(String).includes(text)) refuse(`one of ${schema.enum.join(", ")}`);
  if (schema.type === "boolean" && typeof value !== "boolean") refuse("true or false");
  if (schema.type === "string" && typeof value === "boolean") refuse("a string");
  if (schema.type === "number" && String(Number(text)) !== text) refuse("a number");
  if (schema.type === "integer" && !/^(0|-?[1-9]\d*)$/.test(text)) refuse("an integer");
  return text;
}

function parseFlag(field: string, value: unknown): boolean {
  if (typeof value !== "boolean") throw invalidParams(`arguments.${field}`, "expected true or false");
  return value;
}
