import type { Core } from "../core.ts";
import { SECOND } from "../runtime/clock.ts";
import type { Outcome } from "../store/delivery-states.ts";
import type { EventHealth, Health } from "./health.ts";

/** Upper bounds in seconds. The long ones are where retries land. */
const LATENCY_BUCKETS = [0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600, 21_600, Number.POSITIVE_INFINITY];

interface Sample {
  value: number;
  labels: Record<string, string | number>;
  metricName?: string;
}

/** The figures for a monitor. They are plain numbers until a scrape, so prom-client loads only where it is used. */
export class Metrics {
  readonly #outcomes: Record<Outcome, number> = {
    delivered: 0,
    failed: 0,
    throttled: 0,
    gave_up: 0,
    declined: 0,
    refused: 0,
    expired: 0,
  };
  readonly #latency = { sum: 0, count: 0, buckets: LATENCY_BUCKETS.map((bound) => ({ bound, count: 0 })) };
  readonly #startedAt: number;

  constructor(
    private readonly core: Core,
    private readonly health: Health,
  ) {
    this.#startedAt = core.clock.now();
    core.checkpoint.onWritten((results) => {
      for (const { outcome, ageMs } of results) {
        this.#outcomes[outcome]++;
        if (outcome === "delivered" && ageMs !== undefined) this.#observe(Math.max(0, ageMs) / SECOND);
      }
    });
  }

  async scrape(): Promise<{ contentType: string; text: string }> {
    const [{ default: client }, access] = await Promise.all([
      import("prom-client"),
      this.health.accessErrors(),
    ]);
    // This builds a registry of its own from the figures, and touches no global one.
    const registry = client.AggregatorRegistry.aggregate([this.#families(access)]);
    return { contentType: registry.contentType, text: await registry.metrics() };
  }

  #families(access: Map<string, string | null>): object[] {
    const { clock, log, catalog, store } = this.core;
    const events = this.health.events();
    const swept = events.filter(({ mode }) => mode !== "pushed");
    const backlog = this.health.backlog();
    const failedCalls = this.health.failedCalls();
    const age = (at: number | null): number => (at === null ? 0 : Math.max(0, clock.now() - at) / SECOND);
    const pragma = (name: string): number => store.db.pragma(name, { simple: true }) as number;
    const perEvent = (list: EventHealth[], read: (event: EventHealth) => number): Sample[] =>
      list.map((event) => ({ value: read(event), labels: { event: event.name } }));
    const sweepAges = perEvent(swept, ({ sweptAt }) => age(sweptAt ?? this.#startedAt));
    const sweepErrors = perEvent(swept, ({ state }) => Number(state === "failing"));
    const invalidRows = perEvent(
      events.filter(({ mode, hook }) => mode !== "pushed" || hook),
      (event) => event.invalidRows,
    );
    const subscriptions = perEvent(events, (event) => event.webhooks.live);
    const paused = perEvent(events, ({ pausedAt }) => Number(pausedAt !== undefined));
    const held = perEvent(events, ({ hold }) => hold?.count ?? 0);
    const accessErrors = by("query", access.keys(), (key) => Number(access.get(key) !== null));
    const toolErrors = by("tool", catalog.tools.keys(), (tool) => failedCalls.get(tool) ?? 0);
    const outcomes = by("outcome", Object.keys(this.#outcomes), (name) => this.#outcomes[name as Outcome]);
    return [
      gauge("sweep_age_seconds", "Time since the last sweep that worked", sweepAges),
      gauge("sweep_failing", "1 while the last sweep ended in an error", sweepErrors),
      gauge("misfit_rows", "Rows of the last day that could not become events", invalidRows),
      gauge("access_query_failing", "1 if the host cannot answer this question now", accessErrors),
      gauge("tool_calls_failed", "Calls of the last 15 minutes that the host could not answer", toolErrors),
      gauge("paused", "1 while the operator has paused the event type", paused),
      gauge("held_events", "Events of a burst that wait to be released or discarded", held),
      gauge("subscriptions", "Live webhook subscriptions", subscriptions),
      gauge("subscriptions_failing", "Live subscriptions whose last attempt failed", one(backlog.failing)),
      gauge(
        "subscriptions_throttled",
        "Live subscriptions whose receiver has asked for a pause",
        one(backlog.throttled),
      ),
      gauge("backlog", "Deliveries that wait for a first attempt or a retry", one(backlog.waiting)),
      gauge(
        "oldest_waiting_seconds",
        "Age of the oldest event that is still owed",
        one(age(backlog.oldestAt)),
      ),
      gauge(
        "store_bytes",
        "Size of the store, without its WAL",
        one(pragma("page_count") * pragma("page_size")),
      ),
      family("counter", "events_total", "Events recorded", one(log.head)),
      family("counter", "attempts_total", "Delivery attempts", outcomes),
      family(
        "histogram",
        "delivery_seconds",
        "Time from recording an event to its receiver's 2xx",
        this.#latencySamples(),
      ),
    ];
  }

  #observe(seconds: number): void {
    this.#latency.sum += seconds;
    this.#latency.count++;
    for (const bucket of this.#latency.buckets) if (seconds <= bucket.bound) bucket.count++;
  }

  #latencySamples(): Sample[] {
    const { sum, count, buckets } = this.#latency;
    const sample = (suffix: string, value: number, labels = {}): Sample => ({
      metricName: `wakeline_delivery_seconds_${suffix}`,
      value,
      labels,
    });
    return [
      ...buckets.map(({ bound, count }) =>
        sample("bucket", count, { le: Number.isFinite(bound) ? bound : "+Inf" }),
      ),
      sample("sum", sum),
      sample("count", count),
    ];
  }
}

function family(type: string, name: string, help: string, values: Sample[]): object {
  return { type, name: `wakeline_${name}`, help, values, aggregator: "first" };
}

function gauge(name: string, help: string, values: Sample[]): object {
  return family("gauge", name, help, values);
}

function one(value: number): Sample[] {
  return [{ value, labels: {} }];
}

function by(label: string, names: Iterable<string>, read: (name: string) => number): Sample[] {
  return Array.from(names, (name) => ({ value: read(name), labels: { [label]: name } }));
}
