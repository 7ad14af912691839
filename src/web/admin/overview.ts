import type { Activity, Hour } from "../../operator/activity.ts";
import { counted } from "../../operator/finding.ts";
import { holdInWords } from "../../operator/floods.ts";
import type { EventHealth, Health } from "../../operator/health.ts";
import { isoTime } from "../../runtime/clock.ts";
import { type Content, type Html, html } from "../html.ts";
import { badge, card, notice, type Tone, table } from "../layout.ts";
import type { Frame } from "./frame.ts";

const TONES: Record<EventHealth["state"], Tone> = {
  ok: "good",
  starting: "warn",
  stalled: "bad",
  failing: "bad",
};

export async function overviewPage(frame: Frame, health: Health, activity: Activity): Promise<Content> {
  const [hours, access] = await Promise.all([activity.lastDay(), health.accessErrors()]);
  const { waiting, oldestAt, failingSubscriptions } = health.backlog();
  const events = health.events();
  const total = (field: "delivered" | "failed"): string =>
    hours.reduce((sum, hour) => sum + hour[field], 0).toLocaleString("en");
  const alarms = [
    ...Array.from(
      access,
      ([key, error]) => error && html`<code>${key}</code> fails, so what depends on it waits: ${error}`,
    ),
    ...Array.from(
      health.failedCalls(),
      ([tool, count]) => html`<code>${tool}</code> failed in ${counted(count, "recent call")}.`,
    ),
  ];
  const failing = frame.link(
    "/admin/subscriptions",
    {},
    counted(failingSubscriptions, "failing subscription"),
  );

  return [
    alarms.map((alarm) => alarm && notice("bad", alarm)),
    events.map(({ name, pausedAt, hold }) => [
      pausedAt !== undefined &&
        notice(
          "warn",
          html`<code>${name}</code> was paused ${frame.when(pausedAt)}. Its events reach nobody until it is released.`,
        ),
      hold &&
        notice(
          "warn",
          html`<code>${name}</code> has ${counted(hold.count, "event")} held, the first ${frame.when(hold.since)}: ${holdInWords(hold)}.`,
        ),
    ]),
    card(html`<div class="row">
        <h1>Deliveries</h1>
        <p>${badge("good", `${total("delivered")} delivered`)} ${badge("bad", `${total("failed")} failed`)}</p>
      </div>
      <div class="stack tight">${chart(hours)}<p class="row muted"><span>24 hours ago</span><span>now</span></p></div>
      <p>${waiting.toLocaleString("en")} waiting${oldestAt !== null && html`, the oldest recorded ${frame.when(oldestAt)}`}.
        ${failingSubscriptions > 0 && html`${failing}.`}</p>`),
    card(
      html`<h2>Event types</h2>${table(
        ["Event", "Found by", "State", "Last good sweep", "Last event", "Subscriptions", "Actions"],
        events.map((event) => [
          html`<code>${event.name}</code>`,
          event.mode,
          stateOf(frame, event),
          event.mode === "pushed" ? "–" : frame.when(event.sweptAt),
          frame.when(event.lastEventAt),
          event.subscriptions,
          controlsOf(frame, event),
        ]),
        "The config declares none.",
      )}`,
    ),
  ];
}

function stateOf(frame: Frame, { state, error, misfits, pausedAt, hold }: EventHealth): Html {
  return html`${badge(TONES[state], state)}
    ${pausedAt !== undefined && badge("warn", "paused")}
    ${hold && badge("warn", `${hold.count.toLocaleString("en")} held`)}
    ${misfits > 0 && frame.link("/admin/misfits", {}, counted(misfits, "misfit"))}
    ${error && html`<div class="muted">${error}</div>`}`;
}

function controlsOf(frame: Frame, { name: event, pausedAt, hold }: EventHealth): Content {
  return [
    pausedAt === undefined && frame.action("pause", { event }, "Pause"),
    (pausedAt !== undefined || hold) && frame.action("release", { event }, "Release"),
    html`<details><summary>Discard…</summary>${frame.action("discard", { event }, "Yes, drop what is unsent")}</details>`,
  ];
}

// Lengths are percentages, so it fits any width without a script or a style of its own.
function chart(hours: Hour[]): Html {
  const tallest = Math.max(1, ...hours.map(({ delivered, failed }) => delivered + failed));
  const slot = 100 / hours.length;
  const bars = hours.map(({ startsAt, delivered, failed }, index) => {
    // One failure among thousands still shows.
    const [good = 0, bad = 0] = [delivered, failed].map(
      (count) => count && Math.max(2, (96 * count) / tallest),
    );
    const bar = (tone: Tone, base: number, height: number): Html =>
      html`<rect class="${tone}" fill="currentColor" x="${(index + 0.1) * slot}%" width="${0.8 * slot}%" y="${99 - base - height}%" height="${height}%"/>`;
    return html`<g><title>${isoTime(startsAt).slice(11, 16)} UTC: ${delivered} delivered, ${failed} failed</title>
      ${bar("good", 0, good)}${bar("bad", good, bad)}</g>`;
  });
  return html`<svg width="100%" height="110" role="img" aria-label="Deliveries and failures in each of the last 24 hours">
    ${bars}<rect class="muted" fill="currentColor" opacity=".4" y="99%" width="100%" height="1"/></svg>`;
}
