import type { Core } from "../../core.ts";
import type { Finding, Section } from "../../operator/finding.ts";
import { verdictOf, why } from "../../operator/why/why.ts";
import { type Content, type Html, html } from "../html.ts";
import { badge, card, notice, type Tone } from "../layout.ts";
import type { Frame } from "./frame.ts";

const TONES: Record<Finding["status"], Tone> = { ok: "good", hint: "warn", problem: "bad" };

export async function whyPage(frame: Frame, core: Core): Promise<Content> {
  const [subject, event] = [frame.param("subject")?.trim(), frame.param("event")?.trim()];
  const form = card(html`<h1>Why did nothing arrive?</h1>
    <form class="stack" action="${frame.visit.url("/admin/why")}">
      <div class="stack tight">
        <label for="subject">User id in ${core.settings.name}</label>
        <input type="text" id="subject" name="subject" value="${subject}" required>
      </div>
      <div class="stack tight">
        <label for="event">Event <span class="muted">(optional)</span></label>
        <input type="text" id="event" name="event" value="${event}" list="events">
        <datalist id="events">${Array.from(core.catalog.events.keys(), (name) => html`<option value="${name}">`)}</datalist>
      </div>
      <div><button class="primary">Find out</button></div>
    </form>`);
  if (!subject) return form;

  const diagnosis = await why(core, { subject, event }, true);
  const { status, text, remedy } = verdictOf(diagnosis);
  const verdict = notice(TONES[status], html`<strong>${text}</strong> ${remedy}`);
  return [verdict, diagnosis.sections.map(sectionCard), form];
}

function sectionCard({ title, findings }: Section): Html {
  const lines = findings.map(
    ({ step, status, text, remedy }) => html`<div>
      <p>${badge(TONES[status], status)} <strong>${step}:</strong> ${text}</p>
      ${remedy && html`<p class="muted">${remedy}</p>`}
    </div>`,
  );
  return card(html`<h2><bdi>${title}</bdi></h2><div class="stack tight">${lines}</div>`);
}
