import type { Section } from "../../operator/finding.ts";
import type { Parts } from "../../operator/why/evidence.ts";
import { why } from "../../operator/why/why.ts";
import { UsageError } from "../../runtime/errors.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { badge, card, notice } from "../page/layout.ts";
import { type Frame, TONES } from "./frame.ts";

export async function whyPage(frame: Frame, parts: Parts): Promise<Content> {
  const [subject, workspace, event, key] = ["subject", "workspace", "event", "key"].map(
    (name) => frame.address.params.get(name)?.trim() || undefined,
  );
  const form = card(html`<h1>Why did nothing arrive?</h1>
    <form class="stack" action="${frame.visit.url("/admin/why")}">
      <div class="stack tight">
        <label for="subject">User id in ${parts.settings.name}</label>
        <input type="text" id="subject" name="subject" value="${subject}">
      </div>
      <div class="stack tight">
        <label for="event">Event <span class="muted">(optional)</span></label>
        <input type="text" id="event" name="event" value="${event}" list="events">
        <datalist id="events">${Array.from(parts.catalog.events.keys(), (name) => html`<option value="${name}">`)}</datalist>
      </div>
      <div class="stack tight">
        <label for="key">One item <span class="muted">(optional: its key, such as 41, or an evt_ id)</span></label>
        <input type="text" id="key" name="key" value="${key}">
      </div>
      <div class="links">
        <button class="primary">Find out</button>
        <button name="workspace" value="all">Ask about workspace keys</button>
      </div>
    </form>`);
  if (!subject && !workspace) return [(event || key) && notice("warn", "Give a user id."), form];

  const who = workspace ? { workspace: workspace === "all" || workspace } : { subject };
  try {
    const { verdict, sections } = await why(parts, { ...who, event, key }, true);
    const answer = notice(TONES[verdict.status], html`<strong>${verdict.text}</strong> ${verdict.remedy}`);
    return [answer, sections.map(sectionCard), form];
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return [notice("bad", error.message), form];
  }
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
