// The lists that are only read: events, tool calls and rejected rows.
import type { ToolCall } from "../../auth/tool-calls.ts";
import { findEvents, findRejectedRows, findToolCalls } from "../../operator/admin/records.ts";
import { itemOf } from "../../operator/events.ts";
import { clipped, needsInWords } from "../../operator/finding.ts";
import { type Content, html } from "../page/html.ts";
import { badge, type Tone } from "../page/layout.ts";
import { aside, code, controls, type Frame, type Records, titled, unspaced } from "./frame.ts";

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
  const events = await findEvents(store, frame.filter);
  const about = isHeld
    ? "Events of a burst. They reach nobody until they are released on the overview."
    : "Everything that was recorded, whoever may see it.";
  return titled(isHeld ? "Held events" : "Events", about, [
    frame.filters({
      ...(isHeld && { state: ["State", ["held"]] }),
      event: ["Event", catalog.events.keys()],
      id: ["Item or event id"],
    }),
    frame.paged(events, ["When", "Item", "Needs", "Data", "Actions"], (event) => {
      const { id, name, rowKey, scope, addressee, data } = event;
      const kind = catalog.events.get(name);
      const needs = kind ? needsInWords(kind, { scope: JSON.parse(scope), addressee }) : [];
      return [
        frame.when(event.recordedAt),
        [frame.item(itemOf(rowKey, JSON.parse(data))), aside(code(name))],
        needs.map((need) => html`<div class="need"><bdi>${clipped(need, 24)}</bdi></div>`),
        [code(clipped(data, 400)), aside(id && unspaced(id))],
        controls(id && frame.more("/admin/deliveries", { id }, "Deliveries")),
      ];
    }),
  ]);
}

export async function callsPage(frame: Frame, { store, catalog }: Records): Promise<Content> {
  const calls = await findToolCalls(store, frame.filter);
  return titled(
    "Tool calls",
    "A write's item and path are kept. If it needed approval, its text and result are kept too, for ten days.",
    [
      frame.filters({
        state: ["Outcome", [...Object.keys(CALL_OUTCOMES), "writes"]],
        subject: ["User id"],
        tool: ["Tool", catalog.tools.keys()],
        id: ["Connection id"],
      }),
      frame.paged(calls, ["When", "Tool", "By", "Connection", "Outcome"], (call) => {
        const [tone, reason] = CALL_OUTCOMES[call.outcome];
        return [
          frame.when(call.calledAt),
          [
            code(call.tool),
            call.writes === 1 && html`<div>${badge("warn", "writes")}</div>`,
            aside(call.item !== call.detail && call.item && html`<bdi>${call.item}</bdi>`),
          ],
          frame.who(call.subject),
          frame.link("/admin/connections", { id: call.connectionId }, unspaced(call.connectionId)),
          [badge(tone, call.outcome), aside(call.detail ? html`<bdi>${call.detail}</bdi>` : reason)],
        ];
      }),
    ],
  );
}

export async function rejectedRowsPage(frame: Frame, { store, catalog }: Records): Promise<Content> {
  const rows = await findRejectedRows(store, catalog, frame.filter);
  return titled("Rejected rows", "Rows that could not become events. Nobody was sent them.", [
    frame.filters({ event: ["Event", catalog.events.keys()] }),
    frame.paged(rows, ["When", "Event", "Problem", "Row"], ({ foundAt, name, reason, row }) => [
      frame.when(foundAt),
      code(name),
      html`<bdi>${clipped(reason)}</bdi>`,
      row.map(
        ([column, value]) => html`<div>${code(`${column}: ${clipped(JSON.stringify(value), 100)}`)}</div>`,
      ),
    ]),
  ]);
}
