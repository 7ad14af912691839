// Ways through parsed JSON, such as a config or a request's body.
import { isRecord } from "../runtime/json.ts";
import type { KeyPath } from "../runtime/outline.ts";

export function mapValues<From, To>(
  record: Record<string, From>,
  map: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));
}

export function filterValues<Value>(
  record: Record<string, Value>,
  keep: (value: Value) => boolean,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(record).filter(([, value]) => keep(value)));
}

/** A copy in which each string, at any depth, is replaced. */
export function mapTexts(
  value: unknown,
  map: (text: string, path: KeyPath) => unknown,
  path: KeyPath = [],
): unknown {
  if (Array.isArray(value)) return value.map((item, at) => mapTexts(item, map, [...path, at]));
  if (isRecord(value)) return mapValues(value, (child, key) => mapTexts(child, map, [...path, key]));
  return typeof value === "string" ? map(value, path) : value;
}

/** Each string, at any depth. */
export function textsIn(value: unknown): string[] {
  if (value instanceof Object) return Object.values(value).flatMap(textsIn);
  return typeof value === "string" ? [value] : [];
}
