import { isRecord } from "../runtime/json.ts";
import {
  type EventKind,
  INCLUDE_OWN_ARGUMENT,
  type JsonSchema,
  SKIP_OWN_ARGUMENT,
  scopeEntries,
} from "../source/catalog.ts";
import type { Subject } from "../source/contract.ts";
import { idText } from "../source/ids.ts";
import type { Needs } from "./access/check.ts";
import { goesTo, type LoggedEvent } from "./event.ts";
import { type Filters, passesFilters, wordsIn } from "./filters.ts";
import { invalidParams } from "./refusal.ts";

export const MAX_FILTER_VALUES = 1000;
const MAX_ARGUMENTS_LENGTH = 65_536;
const MAX_TEXT_LENGTH = 200;
export const TEXT_ARGUMENT = "text";
export const EXCEPT_ARGUMENT = "except";

/** An event type and a subscriber's arguments: what they ask for, not what they may see. */
export interface Watch extends Filters {
  addressees: Set<string>;
  /** It leaves out all that its person did. */
  skipOwn: boolean;
  /** It takes even what its own connection's writes caused. */
  includeOwn: boolean;
  connectionId: string | undefined;
}

/** A watch's arguments as they are stored. A flag has no values, and a negated filter is named as in "except.author". */
export type ArgumentList = [name: string, values: string[]][];

export function parseWatch(
  kind: EventKind,
  args: Record<string, unknown> = {},
  connectionId?: string,
): Watch {
  if (JSON.stringify(args).length > MAX_ARGUMENTS_LENGTH) {
    throw invalidParams("arguments", `longer than ${MAX_ARGUMENTS_LENGTH} characters`);
  }
  const watch = watchFrom(kind, [], connectionId);
  for (const [name, value] of Object.entries(args)) {
    if (name === kind.addressee?.field) watch.addressees = parseValues(name, kind.fields[name], value);
    else if (kind.filters.includes(name))
      watch.filters.set(name, parseValues(name, kind.fields[name], value));
    else if (name === TEXT_ARGUMENT) watch.words = parseText(kind, value);
    else if (name === EXCEPT_ARGUMENT) watch.except = parseExcept(kind, value);
    else if (name === SKIP_OWN_ARGUMENT && kind.actor) watch.skipOwn = parseFlag(name, value);
    else if (name === INCLUDE_OWN_ARGUMENT) watch.includeOwn = parseFlag(name, value);
    else {
      const known = argumentNames(kind).join(", ");
      throw invalidParams(`arguments.${name.slice(0, 100)}`, `${kind.name} takes ${known}`);
    }
  }
  return watch;
}

/** In one order, however the client wrote them. */
export function argumentsOf(watch: Watch): ArgumentList {
  const { kind, filters, except, words, addressees, skipOwn, includeOwn } = watch;
  const all = new Map(filters);
  for (const [field, values] of except) all.set(`${EXCEPT_ARGUMENT}.${field}`, values);
  if (words.length > 0) all.set(TEXT_ARGUMENT, new Set([words.join(" ")]));
  if (kind.addressee && addressees.size > 0) all.set(kind.addressee.field, addressees);
  if (skipOwn) all.set(SKIP_OWN_ARGUMENT, new Set());
  if (includeOwn) all.set(INCLUDE_OWN_ARGUMENT, new Set());
  return [...all.keys()].sort().map((name) => [name, [...(all.get(name) ?? [])].sort()]);
}

/** The reverse of `argumentsOf`. An argument that the type no longer takes narrows nothing. */
export function watchFrom(kind: EventKind, list: ArgumentList, connectionId?: string): Watch {
  const given = new Map(list);
  const filtersUnder = (prefix: string): Watch["filters"] =>
    new Map(
      kind.filters
        .filter((field) => given.has(prefix + field) && prefix + field !== kind.addressee?.field)
        .map((field) => [field, new Set(given.get(prefix + field))]),
    );
  return {
    kind,
    filters: filtersUnder(""),
    except: filtersUnder(`${EXCEPT_ARGUMENT}.`),
    words: ownArguments(kind).includes(TEXT_ARGUMENT) ? [] : wordsIn(given.get(TEXT_ARGUMENT)?.[0] ?? ""),
    addressees: new Set(kind.addressee && given.get(kind.addressee.field)),
    skipOwn: given.has(SKIP_OWN_ARGUMENT),
    includeOwn: given.get(INCLUDE_OWN_ARGUMENT)?.length === 0,
    connectionId,
  };
}

export function matches(watch: Watch, subject: Subject, event: LoggedEvent): boolean {
  if (event.name !== watch.kind.name || !goesTo(watch.kind, subject, event)) return false;
  if (event.addressee !== null && !watch.addressees.has(event.addressee)) return false;
  return !skipsAsOwn(watch, subject, event) && passesFilters(watch, event);
}

export function skipsAsOwn(
  { skipOwn, includeOwn, connectionId }: Watch,
  subject: Subject,
  { actor, cause }: LoggedEvent,
): boolean {
  if (skipOwn && subject !== null && actor === subject) return true;
  return !includeOwn && cause?.by !== undefined && cause.by === connectionId;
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

/** The `inputSchema` that `events/list` shows. A model reads all of it, so what `payloadSchema` says is not repeated. */
export function argumentsSchema(kind: EventKind): JsonSchema {
  const properties: Record<string, JsonSchema> = {};
  for (const field of ownArguments(kind)) {
    const { type = "string", enum: values } = kind.fields[field] ?? {};
    // Some models' APIs refuse a list that has no `items`.
    properties[field] = { type: [type, "array"].flat() as never, items: { ...(values && { enum: values }) } };
  }
  if (kind.addressee)
    Object.assign(properties[kind.addressee.field] ?? {}, {
      description: "Also the events addressed to these of yours",
    });
  properties[TEXT_ARGUMENT] ??= { type: "string", description: "Words to find" };
  properties[EXCEPT_ARGUMENT] ??= { type: "object", description: "Filters, negated" };
  if (kind.actor) properties[SKIP_OWN_ARGUMENT] = { type: "boolean" };
  if (kind.mayBeByAgent) properties[INCLUDE_OWN_ARGUMENT] ??= { type: "boolean" };
  return { type: "object", properties };
}

export function argumentNames(kind: EventKind): string[] {
  return Object.keys(argumentsSchema(kind).properties ?? {});
}

/** The arguments that the config names. They go before a built-in one of the same name. */
function ownArguments({ filters, addressee }: EventKind): string[] {
  return [...filters, ...(addressee ? [addressee.field] : [])];
}

function parseText({ name, textFields }: EventKind, given: unknown): string[] {
  const field = `arguments.${TEXT_ARGUMENT}`;
  const text = idText(given);
  if (text === undefined || text.length > MAX_TEXT_LENGTH)
    throw invalidParams(field, `expected words, in at most ${MAX_TEXT_LENGTH} characters`);
  const words = wordsIn(text);
  if (words.length > 0 && textFields.length === 0)
    throw invalidParams(field, `${name} has no text to search`);
  return words;
}

function parseExcept({ name, filters, fields }: EventKind, given: unknown): Watch["except"] {
  const known = `${name} has ${filters.length > 0 ? `the filters ${filters.join(", ")}` : "no filters"}`;
  if (!isRecord(given))
    throw invalidParams(
      `arguments.${EXCEPT_ARGUMENT}`,
      `expected filters with the values to leave out; ${known}`,
    );
  const except: Watch["except"] = new Map();
  for (const [field, values] of Object.entries(given)) {
    const argument = `${EXCEPT_ARGUMENT}.${field.slice(0, 100)}`;
    if (!filters.includes(field)) throw invalidParams(`arguments.${argument}`, known);
    except.set(field, parseValues(argument, fields[field], values));
  }
  return except;
}

function parseValues(field: string, schema: JsonSchema | undefined, given: unknown): Set<string> {
  const values = Array.isArray(given) ? given : [given];
  if (values.length === 0 || values.length > MAX_FILTER_VALUES) {
    throw invalidParams(`arguments.${field}`, `a list holds 1 to ${MAX_FILTER_VALUES} values`);
  }
  return new Set(values.map((value) => parseValue(field, schema ?? {}, value)));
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
