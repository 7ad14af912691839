// The lists that are only read: events, tool calls and rejected rows.
import type { ToolCall } from "../../auth/tool-calls.ts";
import { findEvents, findRejectedRows, findToolCalls } from "../../operator/admin/records.ts";
import { itemOf } from "../../operator/events.ts";
import { clipped, needsInWords } from "../../operator/finding.ts";
import { type Content, html } from "../page/html.ts";
import { badge, type Tone } from "../page/layout.ts";
import { aside, code, controls, type Frame, item, type Records, unspaced } from "./frame.ts";

/** Each outcome's colour, and the reason to give where none was recorded. */
const CALL_OUTCOMES: Record<ToolCall["outcome"], [Tone, string?]> = {
  ok: ["good"],
  failed: ["bad", "An error in Wakeline, which its log has."],
  refused: ["muted", "No such item or tool, no access to it, or not a member."],
  invalid: ["warn", "The arguments did not fit the tool's input."],
  unknown: ["warn"],
  waiting: ["warn", "It waits for its person's approval."],
  declined: ["muted"],
  expired: ["muted"],
};

export async function eventsPage(frame: Frame, { store, catalog }: Records): Promise<Content> {
  const isHeld = frame.filter.state === "held";
  return frame.list({
    title: isHeld ? "Held events" : "Events",
    about: isHeld
      ? "Events of a burst. They reach nobody until they are released on the overview."
      : "Everything that was recorded, whoever may see it.",
    filters: {
      ...(isHeld && { state: ["State", ["held"]] }),
      event: ["Event", catalog.events.keys()],
      id: ["Item or event id"],
    },
    rows: await findEvents(store, frame.filter),
    cells({ id, name, recordedAt, rowKey, scope, addressee, data }) {
      const kind = catalog.events.get(name);
      const needs = kind ? needsInWords(kind, { scope: JSON.parse(scope), addressee }) : [];
      return {
        When: frame.when(recordedAt),
        Item: [item(itemOf(rowKey, JSON.parse(data))), aside(code(name))],
        Needs: needs.map((need) => html`<div class="need"><bdi>${clipped(need, 24)}</bdi></div>`),
        Data: [code(clipped(data, 400)), aside(id && unspaced(id))],
        Actions: controls(id && frame.more("/admin/deliveries", { id }, "Deliveries")),
      };
    },
  });
}

export async function callsPage(frame: Frame, { store, catalog }: Records): Promise<Content> {
  return frame.list({
    title: "Tool calls",
    about:
      "A write's item and path are kept. If it needed approval, so are its text and result, for ten days.",
    filters: {
      state: ["Outcome", [...Object.keys(CALL_OUTCOMES), "writes"]],
      subject: ["User id"],
      tool: ["Tool", catalog.tools.keys()],
      id: ["Connection id"],
    },
    rows: await findToolCalls(store, frame.filter),
    cells({ calledAt, tool, writes, item, detail, subject, connectionId: id, outcome }) {
      const [tone, reason] = CALL_OUTCOMES[outcome];
      const aim = aside(item !== detail && item && html`<bdi>${item}</bdi>`);
      return {
        When: frame.when(calledAt),
        Tool: [code(tool), writes === 1 && html`<div>${badge("warn", "writes")}</div>`, aim],
        By: frame.who(subject),
        Connection: frame.link("/admin/connections", { id }, unspaced(id)),
        Outcome: [badge(tone, outcome), aside(detail ? html`<bdi>${detail}</bdi>` : reason)],
      };
    },
  });
}

export async function rejectedRowsPage(frame: Frame, { store, catalog }: Records): Promise<Content> {
  return frame.list({
    title: "Rejected rows",
    about: "Rows that could not become events. Nobody was sent them.",
    filters: { event: ["Event", catalog.events.keys()] },
    rows: await findRejectedRows(store, catalog, frame.filter),
    cells: ({ foundAt, name, reason, row }) => ({
      When: frame.when(foundAt),
      Event: code(name),
      Problem: html`<bdi>${clipped(reason)}</bdi>`,
      Row: row.map(
        ([column, value]) => html`<div>${code(`${column}: ${clipped(JSON.stringify(value), 100)}`)}</div>`,
      ),
    }),
  });
}
