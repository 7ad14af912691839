import { type Concern, type ConcernParts, findConcerns } from "../../operator/admin/concerns.ts";
import type { CheckResult, LiveCheck } from "../../operator/admin/live-check.ts";
import { type DeliveryState, HOURS, type Hour, lastDay } from "../../operator/deliveries.ts";
import { counted, findingsIn } from "../../operator/finding.ts";
import { unsentInWords } from "../../operator/floods.ts";
import { backlogOf, type EventHealth, type HealthParts, healthOfAll } from "../../operator/health.ts";
import type { Filter } from "../../operator/query.ts";
import { DAY, isoTime } from "../../runtime/clock.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { badge, card, type Tone, table } from "../page/layout.ts";
import { code, controls, type Frame, type PagePath, TONES } from "./frame.ts";

/** The states that the chart stacks, from the bottom up. */
const CHARTED = [
  ["delivered", "good"],
  ["retrying", "warn"],
  ["lost", "bad"],
] as const;

export async function overviewPage(frame: Frame, parts: HealthParts & ConcernParts, live: LiveCheck) {
  const [check, hours] = await Promise.all([live.result(), lastDay(parts.store, frame.now)]);
  const readings = {
    check,
    events: healthOfAll(parts),
    backlog: backlogOf(parts),
    lostToday: totalOf(hours, "lost"),
  };
  const columns = ["Event", "State", "Last read", "Last event", "Webhooks", "Actions"];
  const rows = readings.events.map((event) => [
    code(event.name),
    stateOf(frame, event, check),
    lastRead(frame, event),
    frame.link("/admin/events", { event: event.name }, frame.when(event.lastEventAt)),
    frame.link("/admin/subscriptions", { event: event.name, state: "live" }, event.webhooks.live),
    controlsOf(frame, event),
  ]);
  return [
    verdictCard(frame, await findConcerns(parts, readings, parts.clock.now()), check),
    deliveriesCard(frame, hours, readings.backlog.waiting),
    card(html`<h2>Event types</h2>${table(columns, rows, "The config declares none.")}`),
  ];
}

function verdictCard(frame: Frame, concerns: Concern[], { checkedAt }: CheckResult): Html {
  const worst = concerns[0]?.status ?? "ok";
  const headline = { problem: "Something is wrong", hint: "Needs a look", ok: "Everything works" }[worst];
  const reasons = concerns.map(
    ({ status, text, remedy, rows }) => html`<div class="verdict ${TONES[status]}">
      <p>${text} ${rows && frame.more(`/admin/${rows.list}`, rows.filter, "Show")}</p>
      ${remedy && html`<p class="muted">${remedy}</p>`}
    </div>`,
  );
  return card(html`<h1 class="${TONES[worst]}">${headline}</h1>${reasons}
    <div class="row">
      <p class="muted">${checkedAt !== undefined && html`The config was tried against the app ${frame.when(checkedAt)}.`}</p>
      ${controls(frame.action("check", {}, "Check again"))}
    </div>`);
}

function deliveriesCard(frame: Frame, hours: Hour[], waiting: number): Html {
  const figure = (tone: Tone, count: number, label: string, path: PagePath, filter: Filter): Html =>
    html`<a class="${count > 0 ? tone : "muted"}" href="${frame.url(path, filter)}"><strong>${count.toLocaleString("en")}</strong> <span>${label}</span></a> `;
  const figures = CHARTED.map(([state, tone]) =>
    figure(tone, totalOf(hours, state), state, "/admin/deliveries", { state, since: frame.now - DAY }),
  );
  return card(html`<h2>Webhook deliveries</h2>
    <div class="figures">${figures}${figure("muted", waiting, "queued in all", "/admin/subscriptions", { state: "waiting" })}</div>
    <div class="stack tight">${chart(hours)}<p class="row muted"><span>${HOURS} hours ago</span><span>now</span></p></div>`);
}

function lastRead(frame: Frame, { sweep, hook }: EventHealth): Content {
  if (hook) return html`<span class="muted">hook ${hook.name}:</span> ${frame.when(hook.calledAt)}`;
  return sweep ? frame.when(sweep.succeededAt) : html`<span class="muted">pushed</span>`;
}

function totalOf(hours: Hour[], state: DeliveryState): number {
  return hours.reduce((sum, hour) => sum + hour[state], 0);
}

function stateOf(frame: Frame, health: EventHealth, { sections }: CheckResult): Content {
  const { name: event, sweep, rejected, pausedAt, hold } = health;
  const state = sweep?.state ?? "ok";
  const checked = sections.filter(({ title }) => title === `Event ${event}`);
  const rejectedBadge = rejected && badge("bad", counted(rejected.count, "rejected row"));
  const heldBadge = hold && badge("warn", `${hold.count.toLocaleString("en")} held`);
  const marks = [
    state === "ok"
      ? findingsIn(checked, "problem").length > 0 && badge("bad", "fails the check")
      : badge(state === "starting" ? "warn" : "bad", state),
    rejectedBadge && frame.link("/admin/rejected", { event, since: frame.now - DAY }, rejectedBadge),
    pausedAt !== undefined && badge("warn", "paused"),
    heldBadge && frame.link("/admin/events", { event, state: "held" }, heldBadge),
  ].filter(Boolean);
  return marks.length > 0 ? marks.map((mark) => [mark, " "]) : badge("good", "ok");
}

function controlsOf(frame: Frame, { name: event, pausedAt, hold, webhooks }: EventHealth): Content {
  const held = counted(hold?.count ?? 0, "held event");
  return controls(
    pausedAt === undefined && frame.action("pause", { event }, "Pause"),
    (pausedAt !== undefined || hold) && frame.action("release", { event }, "Release"),
    hold &&
      frame.confirmed(
        "discard",
        { event, held: "yes" },
        "Discard held",
        `This drops ${held} for good. All else is still sent.`,
      ),
    frame.confirmed(
      "discard",
      { event },
      "Discard all",
      `For good, this drops ${held} and ${unsentInWords(event, webhooks.waiting)}.`,
    ),
  );
}

// Lengths are percentages, so it fits any width without a script or a style of its own.
function chart(hours: Hour[]): Html {
  const tallest = Math.max(1, ...hours.map(({ delivered, retrying, lost }) => delivered + retrying + lost));
  const slot = 100 / hours.length;
  const bars = hours.map((hour, index) => {
    let top = 99;
    const parts = CHARTED.map(([state, tone]) => {
      // One failure among thousands still shows.
      const height = hour[state] && Math.max(2, (94 * hour[state]) / tallest);
      top -= height;
      return html`<rect class="${tone}" fill="currentColor" x="${(index + 0.1) * slot}%" width="${0.8 * slot}%" y="${top}%" height="${height}%"/>`;
    });
    const counts = CHARTED.map(([state]) => `${hour[state]} ${state}`).join(", ");
    return html`<g><title>From ${isoTime(hour.startsAt).slice(11, 16)} UTC: ${counts}</title>${parts}</g>`;
  });
  return html`<svg width="100%" height="110" role="img" aria-label="Deliveries in each of the last ${HOURS} hours">
    ${bars}<rect class="muted" fill="currentColor" opacity=".4" y="99%" width="100%" height="1"/></svg>`;
}
