import type { z } from "zod";
import type { EventType, Source, Tool } from "./contract.ts";

type Id = string | number | bigint;

/** Columns that are named in an event type but are not in its payload. Where their names are not known, any. */
type Beside<Column, Payload, Value> = string extends Column
  ? Record<string, unknown>
  : { [Name in Exclude<Column & string, keyof Payload>]: Value };

type ScopeColumns<Rule> = Rule extends "everyone" ? never : Rule[keyof Rule];
type LinkColumns<Link> = Link extends `${string}{${infer Column}}${infer Rest}`
  ? Column | LinkColumns<Rest>
  : never;
type OptionalColumns<Type> =
  | (Type extends { actor: infer Column } ? Column : never)
  | (Type extends { addressee: { field: infer Column } } ? Column : never)
  | (Type extends { coalesce: { by: readonly (infer Column)[] } } ? Column : never)
  | (Type extends { link: infer Link } ? LinkColumns<Link> : never);

/** What `emit()` takes for an event type: its payload, and the columns that decide who gets it. */
export type EventData<Type extends EventType, Payload = z.input<Type["payload"]>> = Payload &
  Beside<ScopeColumns<Type["scope"]> | (Type extends { to: infer Column } ? Column : never), Payload, Id> &
  Partial<Beside<OptionalColumns<Type>, Payload, Id | null>>;

/** Returns the source as it is, keeping the exact types that `emit()` is checked against. */
export function defineSource<const Events extends Record<string, EventType>>(
  source: Source<Events>,
): Source<Events> {
  return source;
}

/** Returns the tool as it is, with `run`'s argument typed from `input`. */
export function defineTool<Input extends z.ZodObject>(tool: Tool<Input>): Tool<Input> {
  return tool;
}
