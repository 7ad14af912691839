import { childOf } from "../../runtime/outline.ts";
import { isRead, isRequest } from "../api/config.ts";
import type { RequestTool } from "../api/contract.ts";
import type { EventType, Guarded, Source } from "../contract.ts";
import { eventHookOf } from "../hooks/rows.ts";
import { hookOf } from "../hooks/signature.ts";
import { filterValues, mapValues } from "../walk.ts";
import type { Declarations, DeclaredEvent, DeclaredTool } from "./config.ts";
import { converter, detailOf, inputSchema, payloadSchema } from "./fields.ts";

/** What one kind of source makes of the keys that it has added to events and tools. */
interface OwnKeys<Event, Tool> {
  offeredIf?(declared: Event | Tool): Guarded["offeredIf"];
  detection(event: Event): EventType["detect"];
}

/** The part of a Source that any config declares: its events, the app's servers, and the tools that are requests. */
export function declaredSource<Event extends DeclaredEvent, Tool extends DeclaredTool>(
  { events, tools, api, upstream, hooks, timeZone }: Declarations<Event, Tool>,
  own: OwnKeys<Event, Tool>,
): Source {
  const eventType = (event: Event): EventType => ({
    ...event,
    scope: event.scope ?? "everyone",
    offeredIf: own.offeredIf?.(event),
    payload: payloadSchema(event.payload),
    withItem: fieldsWith(event, true),
    fixed: fieldsWith(event, "always"),
    hook: event.hook && eventHookOf(event.hook, converter(event.payload, timeZone)),
    detect: own.detection(event),
  });
  const requestTool = (tool: Tool): RequestTool => {
    const spellings = mapValues(tool.input, detailOf);
    return {
      ...tool,
      scope: tool.scope ?? "everyone",
      offeredIf: own.offeredIf?.(tool),
      input: inputSchema(tool.input),
      writes: !isRead(tool),
      request: { ...tool, spellings },
      readBack: tool.readBack && { ...tool.readBack, spellings },
    };
  };
  return {
    events: mapValues(events, eventType),
    api: api && { ...api, tools: mapValues(filterValues(tools, isRequest), requestTool) },
    upstream,
    hooks: new Map(Object.entries(mapValues(hooks, hookOf))),
  };
}

function fieldsWith({ payload }: DeclaredEvent, withItem: true | "always"): string[] {
  return Object.keys(payload).filter((name) => childOf(payload[name], "withItem") === withItem);
}
