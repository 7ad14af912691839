// The mistakes in what a config declares, whatever its source.
import { childOf } from "../../runtime/outline.ts";
import { isRequest, requestSchema } from "../api/config.ts";
import { scopeEntries } from "../catalog.ts";
import { type Report, under } from "../report.ts";
import type { Declarations, DeclaredEvent, DeclaredTool, FieldConfig } from "./config.ts";
import { detailOf, fitsType } from "./fields.ts";
import { checkRequestTool, checkServers } from "./request-problems.ts";

const MISSING_SCOPE =
  'is missing. Say who may see these rows: { "team": "teamId" } gives a row to those who hold its teamId ' +
  'in the scope "team", and "everyone" gives it to all members';
const REQUEST_KEYS = [...Object.keys(requestSchema.shape), "found", "readBack", "destructive", "lists"];

/** With `hostTools`, events may name tools that the embedding server has. */
export function checkDeclarations(report: Report, config: Declarations, hostTools = false): void {
  function checkName(report: Report, name: string, list: "scopes" | "tools" | "hooks"): void {
    const known = Object.keys(config[list] ?? {});
    const others = known.length > 0 ? `, or use one of: ${known.join(", ")}` : "";
    if (!known.includes(name)) report([], `"${name}" is not in source.${list}; add it there${others}`);
  }

  // Where a tool is a request, the app decides who may see its rows and its events.
  function checkScope(report: Report, { scope }: DeclaredEvent | DeclaredTool, tool?: DeclaredTool): void {
    if (!scope && !isRequest(tool)) report("scope", MISSING_SCOPE);
    for (const [name] of scopeEntries(scope)) checkName(under(report, "scope"), name, "scopes");
  }

  checkServers(report, config);
  for (const [name, { verify, secret }] of Object.entries(config.hooks)) {
    // Any other text would be decoded to a shorter key, or to none.
    if (verify === "standard-webhooks" && !/^(whsec_)?[A-Za-z\d+/]{16,}=*$/.test(secret))
      report(["hooks", name, "secret"], "must be whsec_ and base64, as the app gives it");
  }
  for (const [name, tool] of Object.entries(config.tools)) {
    const inTool = under(report, "tools", name);
    checkScope(inTool, tool, tool);
    checkFields(under(inTool, "input"), tool.input, isRequest(tool));
    if (Object.hasOwn(tool.input, "subject"))
      inTool(["input", "subject"], ":subject is always the caller; choose another name");
    if (isRequest(tool)) checkRequestTool(inTool, config, tool);
    else
      for (const key of REQUEST_KEYS.filter((key) => childOf(tool, key) !== undefined))
        inTool(key, "only a request to the app's API takes it");
  }
  for (const [name, event] of Object.entries(config.events)) {
    const inEvent = under(report, "events", name);
    checkScope(inEvent, event, config.tools[event.tool]);
    checkFields(under(inEvent, "payload"), event.payload, false);
    if (event.hook) checkName(under(inEvent, "hook", "from"), event.hook.from, "hooks");
    if (event.addressee) checkName(under(inEvent, "addressee", "scope"), event.addressee.scope, "scopes");
    if (!hostTools && !config.upstream) checkName(under(inEvent, "tool"), event.tool, "tools");
  }
}

function checkFields(report: Report, all: Record<string, FieldConfig>, isInRequest: boolean): void {
  for (const [name, field] of Object.entries(all)) {
    const { type, enum: values = [], isList, separator, send, fields } = detailOf(field);
    if ((isList || send) && !isInRequest)
      report(name, `only a request to the app's API takes ${isList ? "a list" : '"send"'}`);
    if ((childOf(field, "type") === "object[]") !== (fields !== undefined))
      report([name, "fields"], 'goes with the type "object[]", which needs it');
    if (separator && !isList) report([name, "separator"], 'only a list, such as "string[]", has one');
    for (const value of values.filter((value) => !fitsType(value, type)))
      report([name, "enum"], `${JSON.stringify(value)} is not of type ${type}; change the value or the type`);
  }
}
