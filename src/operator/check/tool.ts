import { scopeEntries } from "../../source/catalog.ts";
import type { Row, Tool } from "../../source/contract.ts";
import { contextOf } from "../../tools/row-tool.ts";
import { counted, type Finding, hint, ok, problem } from "../finding.ts";
import { type CheckRun, readSome, type Samples, tried } from "./run.ts";

const TOOL_ROWS = 100;

/** Runs a tool as an agent would, with the values of one of its sample events. */
export async function checkTool({ core, subject }: CheckRun, tool: Tool, samples: Samples): Promise<Finding> {
  const fields = Object.keys(tool.input?.shape ?? {});
  const inputOf = (row: Row): Row | undefined =>
    tool.input
      ? tool.input.safeParse(Object.fromEntries(fields.map((field) => [field, row[field] ?? undefined]))).data
      : {};
  // A query takes NULL for whatever is left out, which still shows whether it runs.
  const sampled = samples.own.map(inputOf).find(Boolean);
  const input =
    sampled ?? inputOf({}) ?? samples.others.map(inputOf).find(Boolean) ?? ("query" in core.source && {});
  if (!input)
    return hint(
      "query",
      `It was not run, because no sample event supplies its input (${fields.join(", ")}).`,
    );

  const { value, took, error } = await tried(core, () =>
    readSome(tool.run(input, contextOf(subject ?? null)), TOOL_ROWS),
  );
  if (!value)
    return problem("query", `It fails: ${error}`, "An agent that is woken could not read the detail.");
  const absent = scopeEntries(tool.scope).find(([, column]) => value.rows.some((row) => !(column in row)));
  if (absent)
    return problem(
      "columns",
      `Its rows have no ${absent[1]}, so nobody gets them.`,
      "Return the scope's column.",
    );
  if (value.rows.length === 0 && Object.values(sampled ?? {}).some((argument) => argument !== undefined))
    return hint(
      "query",
      `With ${JSON.stringify(input)}, taken from a sample event, it returns no rows.`,
      "An agent that is woken would find nothing. Compare the query's conditions with the event's values, or pass --subject if it uses :subject.",
    );
  const count = `${value.isComplete ? "" : "at least "}${counted(value.rows.length, "row")}`;
  return ok("query", `With ${JSON.stringify(input)} it returns ${count} in ${took}.`);
}
