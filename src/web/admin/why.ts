import type { Section } from "../../operator/finding.ts";
import type { Parts } from "../../operator/why/evidence.ts";
import { why } from "../../operator/why/why.ts";
import { UsageError } from "../../runtime/errors.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { badge, card, notice } from "../page/layout.ts";
import { type Frame, TONES } from "./frame.ts";

export async function whyPage(frame: Frame, parts: Parts): Promise<Content> {
  const { address } = frame;
  const [subject, workspace, event, key] = ["subject", "workspace", "event", "key"].map((name) =>
    address.get(name),
  );
  const field = (name: string, label: Content, more?: Content): Html => html`<div class="stack tight">
    <label for="${name}">${label}</label><input type="text" id="${name}" name="${name}" value="${address.get(name)}" ${more}></div>`;
  const form = card(html`<h1>Why did nothing arrive?</h1>
    <form class="stack" action="${frame.url("/admin/why")}">
      ${field("subject", `User id in ${parts.settings.name}`)}
      ${field("event", html`Event <span class="muted">(optional)</span>`, html`list="events"`)}
      ${field("key", html`One item <span class="muted">(optional: its key, such as 41, or an evt_ id)</span>`)}
      <div class="links">
        <button class="primary">Find out</button>
        <button name="workspace" value="all">Ask about workspace keys</button>
      </div>
      <datalist id="events">${Array.from(parts.catalog.events.keys(), (name) => html`<option value="${name}">`)}</datalist>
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
