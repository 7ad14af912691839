// The lists that are only read: events, tool calls and invalid rows.
import type { ToolCall } from "../../auth/tool-calls.ts";
import type { Core } from "../../core.ts";
import { findEvents, findHeldEvents, findInvalidRows, findToolCalls } from "../../operator/admin/records.ts";
import type { Listing } from "../../operator/admin/scan.ts";
import { clipped } from "../../operator/finding.ts";
import { type Content, html } from "../page/html.ts";
import { badge, type Tone } from "../page/layout.ts";
import { aside, code, controls, type Frame, titled, unspaced } from "./frame.ts";

type Event = Awaited<ReturnType<typeof findEvents | typeof findHeldEvents>>["items"][number];

/** With the reason to give where none was recorded. */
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

export async function eventsPage(frame: Frame, core: Core): Promise<Content> {
  const isHeld = frame.filter.state === "held";
  const events: Listing<Event> = await (isHeld ? findHeldEvents : findEvents)(
    core,
    frame.filter,
    frame.before,
  );
  const about = isHeld
    ? "Events of a burst. They reach nobody until they are released on the overview."
    : "Everything that was recorded, whoever may see it.";
  return titled(isHeld ? "Held events" : "Events", about, [
    frame.filters({
      ...(isHeld && { state: ["State", ["held"]] }),
      event: ["Event", core.catalog.events.keys()],
      id: ["Item or event id"],
    }),
    frame.paged(events, ["When", "Item", "Needs", "Data", "Actions"], ({ id, name, ...event }) => [
      frame.when(event.recordedAt),
      [frame.item(event.item), aside(code(name))],
      event.needs.map((need) => html`<div class="need"><bdi>${clipped(need, 24)}</bdi></div>`),
      [code(event.data), aside(id && unspaced(id))],
      controls(id && frame.more("/admin/deliveries", { id }, "Deliveries")),
    ]),
  ]);
}

export async function callsPage(frame: Frame, core: Core): Promise<Content> {
  const calls = await findToolCalls(core, frame.filter, frame.before);
  return titled(
    "Tool calls",
    "A write's item and path are kept. Only of one that had to ask are the text and the result kept too, for ten days.",
    [
      frame.filters({
        state: ["Outcome", [...Object.keys(CALL_OUTCOMES), "writes"]],
        subject: ["User id"],
        tool: ["Tool", core.catalog.tools.keys()],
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

export async function invalidRowsPage(frame: Frame, core: Core): Promise<Content> {
  const rows = await findInvalidRows(core, frame.filter, frame.before);
  return titled("Invalid rows", "Rows that could not become events. Nobody was sent them.", [
    frame.filters({ event: ["Event", core.catalog.events.keys()] }),
    frame.paged(rows, ["When", "Event", "Problem", "Row"], ({ foundAt, name, reason, row }) => [
      frame.when(foundAt),
      code(name),
      html`<bdi>${clipped(reason)}</bdi>`,
      row.map(([column, json]) => html`<div>${code(`${column}: ${json}`)}</div>`),
    ]),
  ]);
}
