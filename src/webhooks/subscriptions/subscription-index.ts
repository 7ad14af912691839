import type { LoggedEvent } from "../../feed/event.ts";
import { idText } from "../../source/ids.ts";
import type { Subscription } from "./subscription.ts";

/** Key → a set, with no empty sets left behind. */
export class Groups<Item> {
  readonly #groups = new Map<string, Set<Item>>();

  get(key: string): ReadonlySet<Item> {
    return this.#groups.get(key) ?? new Set();
  }

  add(key: string, item: Item): void {
    this.#groups.set(key, (this.#groups.get(key) ?? new Set<Item>()).add(item));
  }

  delete(key: string, item: Item): void {
    const group = this.#groups.get(key);
    if (group?.delete(item) && group.size === 0) this.#groups.delete(key);
  }
}

/** Finds the subscriptions that might want an event, without looking at the others. */
export class SubscriptionIndex {
  readonly #buckets = new Groups<Subscription>();

  /** Files a subscription under the values of one of its filters: the one that is least crowded so far. */
  add(subscription: Subscription): void {
    const crowd = (keys: string[]): number =>
      keys.slice(1).reduce((sum, key) => sum + this.#buckets.get(key).size, 0);
    const [best = []] = bucketChoices(subscription).sort((a, b) => crowd(a) - crowd(b));
    for (const key of best) this.#buckets.add(key, subscription);
  }

  delete(subscription: Subscription): void {
    for (const key of bucketChoices(subscription).flat()) this.#buckets.delete(key, subscription);
  }

  *candidates(event: LoggedEvent, filters: readonly string[]): Iterable<Subscription> {
    yield* this.#buckets.get(event.name);
    for (const field of filters) {
      const value = idText(event.data[field]);
      if (event.leftOut?.includes(field)) yield* this.#buckets.get(bucketOf(event.name, field));
      else if (value !== undefined) yield* this.#buckets.get(bucketOf(event.name, field, value));
    }
  }
}

/** For each filter: the bucket for events that leave its field out, and then one for each of its values. */
function bucketChoices({ name, watch }: Subscription): string[][] {
  if (watch.filters.size === 0) return [[name]];
  return Array.from(watch.filters, ([field, values]) => [
    bucketOf(name, field),
    ...Array.from(values, (value) => bucketOf(name, field, value)),
  ]);
}

function bucketOf(...parts: [name: string, field: string, value?: string]): string {
  return parts.join("\0");
}
