import type { Core } from "../../core.ts";
import { countRedeliverable, type DeliveryState, findAttempts } from "../../operator/deliveries.ts";
import { counted } from "../../operator/finding.ts";
import { failureInWords } from "../../operator/remedies.ts";
import type { Outcome } from "../../store/delivery-states.ts";
import { type Content, html } from "../page/html.ts";
import { badge, type Tone } from "../page/layout.ts";
import { addressOf, aside, code, controls, type Frame, type Records, titled, unspaced } from "./frame.ts";

type Attempt = Awaited<ReturnType<typeof findAttempts>>["items"][number];

const STATES: Record<DeliveryState, Tone> = {
  delivered: "good",
  retrying: "warn",
  lost: "bad",
  refused: "muted",
  cancelled: "muted",
};

const REASONS: Partial<Record<Outcome, string>> = {
  gave_up: "no retries left",
  declined: "the receiver declined it",
  throttled: "asked to wait",
  refused: "they may no longer see it",
  expired: "not sent in time",
};

const MESSAGES = {
  event: "No longer in the log",
  gap: "Notice of a gap",
  terminated: "Notice of the end",
  test: "Test",
};

export async function deliveriesPage(
  frame: Frame,
  parts: Records & Pick<Core, "subscriptions">,
): Promise<Content> {
  const { store, catalog, subscriptions } = parts;
  const { filter } = frame;
  const attempts = await findAttempts(store, filter);
  const lost = (filter.state ?? "lost") === "lost" ? await countRedeliverable(store, filter, frame.now) : 0;
  const rows = frame.paged(attempts, ["When", "Item", "For", "Outcome", "Actions"], (attempt) => {
    const { subscriptionId, seq, eventId, name, item, origin } = attempt;
    return [
      frame.when(attempt.at),
      [
        eventId && item
          ? frame.link("/admin/events", { id: eventId }, frame.item(item))
          : MESSAGES[attempt.kind],
        aside(name && code(name)),
        aside(attempt.testId && unspaced(attempt.testId)),
      ],
      [name && frame.who(attempt.subject), aside(origin && unspaced(origin))],
      outcomeOf(attempt),
      controls(
        eventId &&
          filter.state &&
          frame.more("/admin/deliveries", { id: eventId, subject: attempt.subject ?? undefined }, "Attempts"),
        eventId &&
          attempt.state &&
          subscriptions.live(subscriptionId) &&
          frame.action("redeliver", { subscription: subscriptionId, seq: String(seq) }, "Redeliver"),
      ),
    ];
  });
  return titled("Deliveries", "Every webhook attempt. Choose an outcome to see each event once.", [
    frame.filters({
      state: ["Outcome", Object.keys(STATES)],
      subject: ["User id"],
      event: ["Event", catalog.events.keys()],
      id: ["Item or event id"],
    }),
    lost > 0 &&
      frame.form(
        "redeliver-all",
        Object.fromEntries(addressOf("/admin/deliveries", filter).params),
        html`<div><button class="primary">Redeliver ${counted(lost, "lost event")}</button></div>`,
      ),
    rows,
  ]);
}

function outcomeOf({ kind, state, outcome, isSettled, status, error, number }: Attempt): Content {
  const details = [
    status ? `HTTP ${status}` : error && failureInWords(error),
    state === "cancelled"
      ? "the subscription ended, or the event was discarded"
      : REASONS[state === "refused" ? state : outcome],
    number > 1 && `attempt ${number}`,
  ];
  const label = (): Content => {
    if (state) return badge(STATES[state], state);
    if (outcome === "delivered") return badge("good", kind === "event" ? "delivered again" : "delivered");
    if (kind !== "event") return badge("warn", "failed");
    return badge("muted", isSettled ? "failed, now settled" : "failed, tried again");
  };
  return [label(), aside(details.filter(Boolean).join(", "))];
}
