import type { EventType, Guarded, Source, Tool } from "../contract.ts";
import type { Declarations, DeclaredEvent, DeclaredTool } from "./config.ts";
import { payloadSchema } from "./fields.ts";
import { apiOf, isRequest, requestTool } from "./requests.ts";

/** What one kind of source makes of the keys that it has added to events and tools. */
export interface RowFinder<Event, OwnTool> {
  offeredIf(declared: Event | OwnTool): Guarded["offeredIf"];
  detection(event: Event): EventType["detect"];
  /** Nothing for a tool that is a request. `events` are those whose detail the tool reads. */
  rowTool(tool: OwnTool, events: Event[]): Pick<Tool, "input" | "run"> | undefined;
}

/** The part of a Source that a config declares: its events and tools, and the app's servers. */
export function declaredSource<Event extends DeclaredEvent, OwnTool extends DeclaredTool>(
  { events, tools, api, upstream }: Declarations<Event, OwnTool>,
  finder: RowFinder<Event, OwnTool>,
): Pick<Source, "events" | "tools" | "api" | "upstream"> {
  const guarded = (declared: Event | OwnTool): Guarded => ({
    description: declared.description,
    scope: declared.scope ?? "everyone",
    offeredIf: finder.offeredIf(declared),
  });
  return {
    events: pickValues(
      events,
      (event): EventType => ({
        ...event,
        ...guarded(event),
        payload: payloadSchema(event.payload),
        withItem: Object.entries(event.payload).flatMap(([name, field]) =>
          typeof field !== "string" && field.withItem ? name : [],
        ),
        detect: finder.detection(event),
      }),
    ),
    tools: pickValues(tools, (tool, name): Tool | undefined => {
      const rows = finder.rowTool(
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
  };
}

/** Maps a record's values, and leaves out those that map to nothing. */
function pickValues<From, To>(
  record: Record<string, From>,
  map: (value: From, name: string) => To | undefined,
): Record<string, To> {
  const mapped = Object.entries(record).map(([name, value]) => [name, map(value, name)]);
  return Object.fromEntries(mapped.filter(([, value]) => value !== undefined));
}
