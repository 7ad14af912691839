import { childOf } from "../../runtime/outline.ts";
import type { EventType, Guarded, Source, Tool } from "../contract.ts";
import { eventHookOf } from "../hooks/rows.ts";
import { hookOf } from "../hooks/signature.ts";
import type { Declarations, DeclaredEvent, DeclaredTool } from "./config.ts";
import { converter, payloadSchema } from "./fields.ts";
import { apiOf, isRequest, requestTool } from "./requests.ts";

/** What one kind of source makes of the keys that it has added to events and tools. */
export interface RowFinder<Event, OwnTool> {
  offeredIf?(declared: Event | OwnTool): Guarded["offeredIf"];
  detection(event: Event): EventType["detect"];
  /** Nothing for a tool that is a request. `events` are those whose detail the tool reads. */
  rowTool?(tool: OwnTool, events: Event[]): Pick<Tool, "input" | "run"> | undefined;
}

/** The part of a Source that a config declares: its events and tools, and the app's servers. */
export function declaredSource<Event extends DeclaredEvent, OwnTool extends DeclaredTool>(
  { events, tools, api, upstream, hooks, timeZone }: Declarations<Event, OwnTool>,
  finder: RowFinder<Event, OwnTool>,
): Pick<Source, "events" | "tools" | "api" | "upstream" | "hooks"> {
  const guarded = (declared: Event | OwnTool): Guarded => ({
    description: declared.description,
    scope: declared.scope ?? "everyone",
    offeredIf: finder.offeredIf?.(declared),
  });
  return {
    events: pickValues(
      events,
      (event): EventType => ({
        ...event,
        ...guarded(event),
        payload: payloadSchema(event.payload),
        withItem: fieldsWith(event, true),
        fixed: fieldsWith(event, "always"),
        hook: event.hook && eventHookOf(event.hook, converter(event.payload, timeZone)),
        detect: finder.detection(event),
      }),
    ),
    tools: pickValues(tools, (tool, name): Tool | undefined => {
      const rows = finder.rowTool?.(
        tool,
        Object.values(events).filter((event) => event.tool === name),
      );
      return rows && { ...guarded(tool), title: tool.title, ...rows };
    }),
    api: api && {
      ...apiOf(api),
      tools: pickValues(tools, (tool) =>
        isRequest(tool) ? { ...guarded(tool), title: tool.title, ...requestTool(tool) } : undefined,
      ),
    },
    upstream,
    hooks: new Map(Object.entries(hooks).map(([name, hook]) => [name, hookOf(hook)])),
  };
}

function fieldsWith({ payload }: DeclaredEvent, withItem: true | "always"): string[] {
  return Object.keys(payload).filter((name) => childOf(payload[name], "withItem") === withItem);
}

/** Maps a record's values, and leaves out those that map to nothing. */
function pickValues<From, To>(
  record: Record<string, From>,
  map: (value: From, name: string) => To | undefined,
): Record<string, To> {
  const mapped = Object.entries(record).map(([name, value]) => [name, map(value, name)]);
  return Object.fromEntries(mapped.filter(([, value]) => value !== undefined));
}
