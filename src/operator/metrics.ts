import type { Core } from "../core.ts";
import { SECOND } from "../runtime/clock.ts";
import type { Outcome } from "../store/delivery-states.ts";
import type { Finding } from "./finding.ts";
import { type Health, type HealthParts, readHealth } from "./health.ts";

/** Upper bounds in seconds. The long ones are where retries land. */
const LATENCY_BUCKETS = [0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600, 21_600, Number.POSITIVE_INFINITY];
const OUTCOMES: Outcome[] = ["delivered", "failed", "throttled", "gave_up", "declined", "refused", "expired"];

type Sample = { value: number; labels: Record<string, string | number>; metricName?: string };

/** The figures for a monitor. They are plain numbers until a scrape, and what only a scrape needs is loaded then. */
export class Metrics {
  readonly #attempts = new Map(OUTCOMES.map((outcome) => [outcome, 0]));
  readonly #latency = { sum: 0, count: 0, buckets: LATENCY_BUCKETS.map((bound) => ({ bound, count: 0 })) };
  readonly #startedAt: number;

  constructor(private readonly parts: HealthParts & Pick<Core, "source" | "access" | "checkpoint">) {
    this.#startedAt = parts.clock.now();
    parts.checkpoint.onWritten((results) => {
      for (const { outcome, ageMs } of results) {
        this.#attempts.set(outcome, (this.#attempts.get(outcome) ?? 0) + 1);
        if (outcome === "delivered" && ageMs !== undefined) this.#observe(Math.max(0, ageMs) / SECOND);
      }
    });
  }

  async scrape(): Promise<{ contentType: string; text: string }> {
    const { default: client } = await import("prom-client");
    const { checkAccessQuickly } = await import("./check/access.ts");
    const access = await checkAccessQuickly(this.parts);
    // This builds a registry of its own from the figures, and touches no global one.
    const registry = client.AggregatorRegistry.aggregate([this.#families(access)]);
    return { contentType: registry.contentType, text: await registry.metrics() };
  }

  #families(access: Finding[]): object[] {
    const { clock, log, catalog, store } = this.parts;
    const { events, failing, throttled, waiting, oldestWaitingAt, failedCalls } = readHealth(this.parts);
    const age = (at: number | null): number => (at === null ? 0 : Math.max(0, clock.now() - at) / SECOND);
    const pragma = (name: string): number => store.db.pragma(name, { simple: true }) as number;
    const perEvent = (read: (event: Health["events"][number]) => Value): Sample[] =>
      events.flatMap((event) => sample(read(event), { event: event.name }));
    const sweepAges = perEvent(({ sweep }) => sweep && age(sweep.succeededAt ?? this.#startedAt));
    const sweepErrors = perEvent(({ sweep }) => sweep && sweep.state === "failing");
    const rejected = perEvent(({ sweep, hook, rejected }) => (sweep ?? hook) && (rejected?.count ?? 0));
    const subscriptions = perEvent(({ live }) => live);
    const paused = perEvent(({ pausedAt }) => pausedAt !== undefined);
    const held = perEvent(({ hold }) => hold?.count ?? 0);
    const accessErrors = access.flatMap(({ step, status }) => sample(status === "problem", { query: step }));
    const tools = [...catalog.tools.keys()];
    const toolErrors = tools.flatMap((tool) => sample(failedCalls.get(tool) ?? 0, { tool }));
    const attempts = [...this.#attempts].flatMap(([outcome, count]) => sample(count, { outcome }));
    const latency = this.#latencySamples();
    return [
      gauge("sweep_age_seconds", "Time since the last sweep that worked", sweepAges),
      gauge("sweep_failing", "1 while the last sweep ended in an error", sweepErrors),
      gauge("rejected_rows", "Rows of the last day that could not become events", rejected),
      gauge("access_query_failing", "1 if the host cannot answer this question now", accessErrors),
      gauge("tool_calls_failed", "Calls of the last 15 minutes that the host could not answer", toolErrors),
      gauge("paused", "1 while the operator has paused the event type", paused),
      gauge("held_events", "Events of a burst that wait to be released or discarded", held),
      gauge("subscriptions", "Live webhook subscriptions", subscriptions),
      gauge("subscriptions_failing", "Live subscriptions whose last attempt failed", failing),
      gauge("subscriptions_throttled", "Live subscriptions whose receiver has asked for a pause", throttled),
      gauge("backlog", "Deliveries that wait for a first attempt or a retry", waiting),
      gauge("oldest_waiting_seconds", "Age of the oldest event that is still owed", age(oldestWaitingAt)),
      gauge("store_bytes", "Size of the store, without its WAL", pragma("page_count") * pragma("page_size")),
      counter("events_total", "Events recorded", log.head),
      counter("attempts_total", "Delivery attempts", attempts),
      histogram("delivery_seconds", "Time from recording an event to its receiver's 2xx", latency),
    ];
  }

  #observe(seconds: number): void {
    this.#latency.sum += seconds;
    this.#latency.count++;
    for (const bucket of this.#latency.buckets) if (seconds <= bucket.bound) bucket.count++;
  }

  #latencySamples(): Sample[] {
    const { sum, count, buckets } = this.#latency;
    const part = (suffix: string, value: number, labels = {}): Sample => ({
      metricName: `wakeline_delivery_seconds_${suffix}`,
      value,
      labels,
    });
    return [
      ...buckets.map(({ bound, count }) => part("bucket", count, { le: bound < Infinity ? bound : "+Inf" })),
      part("sum", sum),
      part("count", count),
    ];
  }
}

const familyOf = (type: string) => (name: string, help: string, value: number | Sample[]) => {
  const values = typeof value === "number" ? sample(value) : value;
  return { type, name: `wakeline_${name}`, help, values, aggregator: "first" };
};
const gauge = familyOf("gauge");
const counter = familyOf("counter");
const histogram = familyOf("histogram");

type Value = number | boolean | undefined;

/** One sample, or none if there is no value. */
function sample(value: Value, labels: Sample["labels"] = {}): Sample[] {
  return value === undefined ? [] : [{ value: Number(value), labels }];
}
