import { Refusal } from "../../feed/refusal.ts";
import { parseWatch, type Watch } from "../../feed/watch.ts";
import { type EventKind, type JsonSchema, payloadSchemaOf } from "../../source/catalog.ts";
import { is } from "../../store/table.ts";
import type { WebhookParts } from "../parts.ts";
import type { SubscriptionRecord } from "./subscription.ts";
import type { Subscriptions } from "./subscriptions.ts";

type Parts = Pick<WebhookParts, "store" | "catalog"> & { subscriptions: Subscriptions };

/** At start: takes up the stored subscriptions again, and ends those whose event type is gone or has broken. */
export function resumeSubscriptions({ store, catalog, subscriptions }: Parts): void {
  const stored = store.table("eventSchemas");
  // Without `byAgent`, which comes and goes with the tools that write, and breaks no subscriber.
  const schemas = new Map(
    [...catalog.events].map(([name, kind]) => [name, payloadSchemaOf({ ...kind, mayBeByAgent: false })]),
  );
  const broken = stored
    .all()
    .filter(({ name, payloadSchema }) => !isAdditive(JSON.parse(payloadSchema), schemas.get(name)))
    .map(({ name }) => name);

  store.transaction(() => {
    for (const record of store.table("subscriptions").all({ endedAt: is(null) })) {
      const kind = catalog.events.get(record.name);
      const watch = kind && watchOf(kind, record);
      if (!kind) subscriptions.end([record], "event_removed");
      else if (broken.includes(record.name))
        subscriptions.end([record], "schema_changed", changed("payloadSchema"));
      else if (!watch) subscriptions.end([record], "schema_changed", changed("inputSchema"));
      else subscriptions.resume({ ...record, watch });
    }
    stored.remove({});
    for (const [name, schema] of schemas) stored.insert({ name, payloadSchema: JSON.stringify(schema) });
  });
}

/** Undefined if its arguments no longer fit the type. */
export function watchOf(
  kind: EventKind,
  { arguments: args, connectionId }: Pick<SubscriptionRecord, "arguments" | "connectionId">,
): Watch | undefined {
  try {
    return parseWatch(kind, JSON.parse(args), connectionId);
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

function changed(feature: string): (name: string) => Refusal {
  const data = { feature, reason: "schema_changed" };
  return (name) =>
    new Refusal("unsupported", `${name} has changed. List the events and subscribe again.`, data);
}

/** No field was removed, retyped or made optional, and no enum narrowed. */
function isAdditive(before: JsonSchema | boolean, after: JsonSchema | boolean | undefined): boolean {
  if (typeof before !== "object" || typeof after !== "object") return before === after;
  if (String(before.type) !== String(after.type) || before.format !== after.format) return false;
  if (after.enum && !before.enum?.every((value) => after.enum?.includes(value))) return false;
  if (before.required?.some((field) => !after.required?.includes(field))) return false;
  const inner = (schema: JsonSchema): (JsonSchema | boolean)[] =>
    [schema.items ?? [], schema.anyOf ?? []].flat();
  if (!inner(before).every((schema, i) => isAdditive(schema, inner(after)[i]))) return false;
  return Object.entries(before.properties ?? {}).every(([field, schema]) =>
    isAdditive(schema, after.properties?.[field]),
  );
}
