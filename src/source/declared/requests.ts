// From requests as a config writes them to requests as they are run.
import type { ApiConfig, RequestConfig } from "../api/config.ts";
import {
  type ApiSettings,
  METHODS,
  type RequestTemplate,
  type RequestTool,
  type Steps,
} from "../api/contract.ts";
import type { DeclaredTool } from "./config.ts";
import { detailOf, inputSchema } from "./fields.ts";

/** How a tool's arguments are written, in each of its requests. */
type Spelling = Pick<RequestTemplate, "segments" | "separators" | "conversions">;

export function methodsOf(request: RequestConfig | undefined): RequestTemplate["method"][] {
  return METHODS.filter((method) => request?.[method] !== undefined);
}

export function isRequest(tool: DeclaredTool | undefined): boolean {
  return methodsOf(tool).length > 0;
}

export function requestOf(request: RequestConfig, spelling: Spelling = {}): RequestTemplate {
  const [method = "get"] = methodsOf(request);
  const { reads = method === "get", headers, body, form, before, pick, otherwise } = request;
  const path = request[method] ?? "/";
  return {
    method,
    reads,
    path,
    headers,
    body,
    form,
    before: before && stepsOf(before, spelling),
    pick,
    otherwise,
    ...spelling,
  };
}

export function requestTool(tool: DeclaredTool): Omit<RequestTool, "description" | "scope"> {
  const ofEach = <Key extends "segments" | "separator" | "send">(key: Key) =>
    Object.fromEntries(
      Object.entries(tool.input).flatMap(([name, field]) => {
        const value = detailOf(field)[key];
        return value === undefined ? [] : [[name, value] as const];
      }),
    );
  const spelling = {
    segments: ofEach("segments"),
    separators: ofEach("separator"),
    conversions: ofEach("send"),
  };
  const request = requestOf(tool, spelling);
  return {
    request,
    found: tool.found,
    readBack: tool.readBack && requestOf(tool.readBack, spelling),
    input: inputSchema(tool.input),
    writes: !request.reads,
    destructive: tool.destructive,
    link: tool.link,
    causes: tool.causes,
    lists: tool.lists,
  };
}

export function apiOf({ login, whoami, ...api }: ApiConfig): Omit<ApiSettings, "tools"> {
  const { subject, name, since, alsoGet = [] } = whoami;
  return {
    ...api,
    login: login && stepsOf(login),
    whoami: {
      request: requestOf(whoami),
      subject,
      name,
      since,
      alsoGet: alsoGet.map((get) => requestOf({ get })),
    },
  };
}

function stepsOf(steps: Record<string, RequestConfig>, spelling?: Spelling): Steps {
  return Object.fromEntries(Object.entries(steps).map(([name, step]) => [name, requestOf(step, spelling)]));
}
