import { toolsOf } from "../../config/preset.ts";
import type { Row } from "../../source/contract.ts";
import type { Section } from "../finding.ts";
import { checkApi, checkLogin, checkUpstream } from "./api.ts";
import { checkEvent } from "./event.ts";
import type { CheckRun } from "./probe.ts";
import { checkTool } from "./tool.ts";

/** Logs in to the app, tries each event, and then tries each tool with the values of the sample events. */
export async function* checkCatalog(
  given: CheckRun,
  { isServing }: { isServing: boolean },
): AsyncIterable<Section> {
  const { api, upstream, catalog, app } = given;
  // A server sends the app no made-up token, which could count as a failed sign-in every 30 seconds.
  const tried = api && (await (isServing ? checkLogin : checkApi)(given, api));
  if (tried) yield { title: "The app's API", findings: tried.findings };
  const run = { ...given, login: tried?.login };
  if (upstream) yield { title: "Upstream", findings: await checkUpstream(run, upstream) };

  const rowsByTool = new Map<string, Row[]>();
  for (const kind of catalog.events.values()) {
    // A detector in code may hand out each event only once, and those belong to the server's own sweep.
    if (isServing && kind.detect?.mode === "custom") continue;
    const { findings, rows = [] } = await checkEvent(run, kind);
    if (!kind.hook) rowsByTool.set(kind.tool, [...(rowsByTool.get(kind.tool) ?? []), ...rows]);
    yield { title: `Event ${kind.name}`, findings };
  }
  // A preset's tool that has no event's rows to be tried with is left to the preset's tests.
  const presetTools = app ? toolsOf(app) : [];
  for (const [name, tool] of catalog.tools) {
    if (presetTools.includes(name) && !rowsByTool.has(name)) continue;
    const others = [...rowsByTool].flatMap(([reader, rows]) => (reader === name ? [] : rows));
    const samples = { own: rowsByTool.get(name) ?? [], others };
    yield { title: `Tool ${name}`, findings: [await checkTool(run, tool, samples)] };
  }
}
