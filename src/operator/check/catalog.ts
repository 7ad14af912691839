import type { Login } from "../../source/api/contract.ts";
import type { Row } from "../../source/contract.ts";
import { ok, type Section } from "../finding.ts";
import { checkEvent } from "./event.ts";
import { checkRequestTool } from "./request-tool.ts";
import type { CheckRun } from "./run.ts";
import { checkTool } from "./tool.ts";

/** Tries each event, and then each tool with the values of the events that name it, or else of any that fits. */
export async function* checkCatalog(run: CheckRun, login: Login | undefined): AsyncIterable<Section> {
  const { events, tools } = run.core.catalog;
  const rowsByTool = new Map<string, Row[]>();
  for (const kind of events.values()) {
    // A detector in code may hand out each event only once, and those belong to the server's own sweep.
    if (run.isServing && kind.detect?.mode === "custom") continue;
    const { findings, rows } = await checkEvent(run, kind, login);
    // A hook has no rows to try its tool with.
    if (!kind.hook) rowsByTool.set(kind.tool, [...(rowsByTool.get(kind.tool) ?? []), ...rows]);
    yield { title: `Event ${kind.name}`, findings };
  }
  for (const [name, tool] of tools) {
    if (run.presetTools?.includes(name) && !rowsByTool.has(name)) continue;
    const others = [...rowsByTool].flatMap(([reader, rows]) => (reader === name ? [] : rows));
    const samples = { own: rowsByTool.get(name) ?? [], others };
    const finding = tool.writes
      ? ok("writes", "It changes something, so it was not run.")
      : await ("request" in tool
          ? checkRequestTool(run, login, tool, samples)
          : checkTool(run, tool, samples));
    yield { title: `Tool ${name}`, findings: [finding] };
  }
}
