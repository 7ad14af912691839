import { type ConcernParts, findConcerns, typeConcerns } from "../../operator/admin/concerns.ts";
import type { CheckResult, LiveCheck } from "../../operator/admin/live-check.ts";
import { type DeliveryState, HOURS, type Hour, lastDay } from "../../operator/deliveries.ts";
import { counted, findingsIn } from "../../operator/finding.ts";
import { unsentInWords } from "../../operator/floods.ts";
import type { Concern } from "../../operator/flow.ts";
import { type Health, type HealthParts, readHealth } from "../../operator/health.ts";
import type { Filter } from "../../operator/query.ts";
import { DAY, isoTime } from "../../runtime/clock.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { badge, card, type Tone } from "../page/layout.ts";
import type { PagePath } from "./address.ts";
import { code, controls, type Frame, TONES, tableOf } from "./frame.ts";

type EventHealth = Health["events"][number];

/** The states that the chart stacks, from the bottom up. */
const CHARTED = [
  ["delivered", "good"],
  ["retrying", "warn"],
  ["lost", "bad"],
] as const;

export async function overviewPage(frame: Frame, parts: HealthParts & ConcernParts, live: LiveCheck) {
  const [check, hours] = await Promise.all([live.result(), lastDay(parts.store, frame.now)]);
  const health = readHealth(parts);
  const readings = { ...health, check, lostToday: totalOf(hours, "lost"), now: frame.now };
  const rows = health.events.map((event) => ({
    Event: code(event.name),
    State: stateOf(frame, event, check),
    "Last read": lastRead(frame, event),
    "Last event": frame.link("/admin/events", { event: event.name }, frame.when(event.lastEventAt)),
    Webhooks: frame.link("/admin/subscriptions", { event: event.name, state: "live" }, event.live),
    Actions: controlsOf(frame, event),
  }));
  return [
    verdictCard(frame, await findConcerns(parts, readings), check),
    deliveriesCard(frame, hours, health.waiting),
    card(html`<h2>Event types</h2>${tableOf(rows, "The config declares none.")}`),
  ];
}

function verdictCard(frame: Frame, concerns: Concern[], { checkedAt }: CheckResult): Html {
  const worst = concerns[0]?.status ?? "ok";
  const headline = { problem: "Something is wrong", hint: "Needs a look", ok: "Everything works" }[worst];
  const reasons = concerns.map(
    ({ status, text, remedy, rows }) => html`<div class="verdict ${TONES[status]}">
      <p>${text} ${rows && frame.more(`/admin/${rows[0]}`, rows[1], "Show")}</p>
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
  const marks = [...typeConcerns(health, frame.now)].flatMap(({ status, label, rows }) => {
    const mark = label && badge(TONES[status], label);
    return mark ? [rows ? frame.link(`/admin/${rows[0]}`, rows[1], mark) : mark] : [];
  });
  const checked = sections.filter(({ title }) => title === `Event ${health.name}`);
  if (findingsIn(checked, "problem").length > 0) marks.push(badge("bad", "fails the check"));
  return marks.length > 0 ? marks.map((mark) => [mark, " "]) : badge("good", "ok");
}

function controlsOf(frame: Frame, { name: event, pausedAt, hold, waiting }: EventHealth): Content {
  const held = counted(hold?.count ?? 0, "held event");
  const dropsHeld = `This drops ${held} for good. All else is still sent.`;
  const dropsAll = `For good, this drops ${held} and ${unsentInWords(event, waiting)}.`;
  return controls(
    pausedAt === undefined && frame.action("pause", { event }, "Pause"),
    (pausedAt !== undefined || hold) && frame.action("release", { event }, "Release"),
    hold && frame.confirmed("discard", { event, held: "yes" }, "Discard held", dropsHeld),
    frame.confirmed("discard", { event }, "Discard all", dropsAll),
  );
}

// Lengths are percentages, so the chart fits any width without a script or an inline style.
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
