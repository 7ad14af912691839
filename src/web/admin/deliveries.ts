import { countRedeliverable, type DeliveryState, findAttempts } from "../../operator/deliveries.ts";
import { counted } from "../../operator/finding.ts";
import { failureInWords } from "../../operator/remedies.ts";
import type { Outcome } from "../../store/delivery-states.ts";
import { type Content, html } from "../page/html.ts";
import { badge, type Tone } from "../page/layout.ts";
import { Address } from "./address.ts";
import { aside, type Cells, code, controls, type Frame, item, type Records, unspaced } from "./frame.ts";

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

export async function deliveriesPage(frame: Frame, { store, catalog }: Records): Promise<Content> {
  const { filter, now } = frame;
  const lost = (filter.state ?? "lost") === "lost" ? await countRedeliverable(store, filter, now) : 0;
  const fields = Object.fromEntries(new Address("/admin/deliveries", filter).params);
  const button = html`<div><button class="primary">Redeliver ${counted(lost, "lost event")}</button></div>`;
  return frame.list({
    title: "Deliveries",
    about: "Every webhook attempt. Choose an outcome to see each event once.",
    filters: {
      state: ["Outcome", Object.keys(STATES)],
      subject: ["User id"],
      event: ["Event", catalog.events.keys()],
      id: ["Item or event id"],
    },
    above: lost > 0 && frame.form("redeliver-all", fields, button),
    rows: await findAttempts(store, filter, now),
    cells: (attempt) => attemptCells(frame, attempt),
  });
}

function attemptCells(frame: Frame, attempt: Attempt): Cells {
  const { subscriptionId, seq, eventId: id, testId, name, subject, origin, state, isLive } = attempt;
  const what =
    id && attempt.item ? frame.link("/admin/events", { id }, item(attempt.item)) : MESSAGES[attempt.kind];
  const again = frame.action("redeliver", { subscription: subscriptionId, seq: String(seq) }, "Redeliver");
  return {
    When: frame.when(attempt.at),
    Item: [what, aside(name && code(name)), aside(testId && unspaced(testId))],
    For: [name && frame.who(subject), aside(origin && unspaced(origin))],
    Outcome: outcomeOf(attempt),
    Actions: controls(
      id &&
        frame.filter.state &&
        frame.more("/admin/deliveries", { id, subject: subject ?? undefined }, "Attempts"),
      id && state && isLive === 1 && again,
    ),
  };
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
