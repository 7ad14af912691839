import { type ConfigProblem, problemAt } from "../../runtime/explain.ts";
import { METHODS, type RequestTemplate, type RequestTool } from "../api/contract.ts";
import { placeholdersIn } from "../api/template.ts";
import type { Declarations, DeclaredTool } from "./config.ts";
import { detailOf, inputSchema } from "./fields.ts";

/** The request that a tool of the config is, unless it is a query. */
export function requestOf(tool: DeclaredTool | undefined): RequestTemplate | undefined {
  const method = METHODS.find((name) => tool?.[name] !== undefined);
  if (!tool || !method) return undefined;
  const spans = Object.entries(tool.input).map(([name, field]) => [name, detailOf(field).segments ?? 1]);
  const { body, pick } = tool;
  return {
    method,
    path: tool[method] as RequestTemplate["path"],
    body,
    pick,
    segments: Object.fromEntries(spans),
  };
}

export function requestTool(
  tool: DeclaredTool,
  request: RequestTemplate,
): Omit<RequestTool, "description" | "scope"> {
  return {
    request,
    found: tool.found,
    readBack: tool.readBack && {
      method: "get",
      path: tool.readBack.get,
      pick: tool.readBack.pick,
      segments: request.segments,
    },
    input: inputSchema(tool.input),
    writes: request.method !== "get",
    destructive: tool.destructive,
  };
}

/** The mistakes in how a tool says what it does. */
export function* requestProblems({ api }: Declarations, tool: DeclaredTool): Iterable<ConfigProblem> {
  const ways = METHODS.filter((way) => tool[way] !== undefined);
  if (ways.length > 1)
    yield problemAt(
      ways.slice(1, 2),
      `a tool is one query or one request, and this one has "${ways[0]}" too`,
    );
  const request = requestOf(tool);
  if (!request) {
    for (const key of (["body", "pick", "found", "readBack", "destructive"] as const).filter(
      (key) => tool[key] !== undefined,
    ))
      yield problemAt([key], "only a request to the app's API takes it");
    return;
  }

  const { method, path, body } = request;
  if (!api)
    yield problemAt(
      [method],
      "a request needs source.api, which says where the app is and how to sign in to it",
    );
  if (method === "get" && body !== undefined) yield problemAt(["body"], "a get has none");
  if (method === "get" && tool.readBack) yield problemAt(["readBack"], "only a write is read back");
  if (method !== "get" && tool.found) yield problemAt(["found"], "only a read can confirm an event");
  const known = [...Object.keys(tool.input), "subject"];
  for (const [key, template] of [
    [method, path],
    ["body", body],
    ["readBack.get", tool.readBack?.get],
  ] as const) {
    for (const name of placeholdersIn(template).filter((name) => !known.includes(name)))
      yield problemAt(
        key.split("."),
        `{${name}} is not an argument; this tool has ${known.map((own) => `{${own}}`).join(", ")}`,
      );
  }
  const [argument, paths = {}] =
    typeof path === "string" ? [undefined, { path }] : (Object.entries(path)[0] ?? []);
  if (argument !== undefined && !(argument in tool.input))
    yield problemAt([method, argument], "is not an argument, so it cannot choose the path");
  for (const name of placeholdersIn(Object.values(paths)[0]?.split("?")[0])) {
    if (detailOf(tool.input[name] ?? "string").optional)
      yield problemAt(["input", name, "optional"], `the path cannot do without {${name}}`);
  }
}
