// Calls a reading tool as a woken agent would, with the values of a sample event.
import { Refusal } from "../../feed/refusal.ts";
import type { RequestTool } from "../../source/api/contract.ts";
import { argumentsFrom } from "../../source/api/proof.ts";
import { BadArgument } from "../../source/api/template.ts";
import { scopeEntries } from "../../source/catalog.ts";
import type { Row, Tool } from "../../source/contract.ts";
import { describeRequest } from "../../tools/request-tool.ts";
import { contextOf } from "../../tools/row-tool.ts";
import { counted, type Finding, hint, ok, problem } from "../finding.ts";
import { API_URL } from "../remedies.ts";
import { type CheckRun, failure, NOBODY, probe, readSome } from "./probe.ts";

const TOOL_ROWS = 100;

/** The rows of sample events: of those that name the tool, and of all the others. */
type Samples = { own: Row[]; others: Row[] };

export async function checkTool(run: CheckRun, tool: Tool | RequestTool, samples: Samples): Promise<Finding> {
  if (tool.writes) return ok("writes", "It changes something, so it was not run.");
  return "request" in tool ? checkRequest(run, tool, samples) : checkQuery(run, tool, samples);
}

function noInput(step: string, { input }: Tool | RequestTool): Finding {
  const fields = Object.keys(input?.shape ?? {}).join(", ");
  return hint(step, `It was not run, because no sample event supplies its input (${fields}).`);
}

async function checkQuery(run: CheckRun, tool: Tool, { own, others }: Samples): Promise<Finding> {
  const fields = Object.keys(tool.input?.shape ?? {});
  const inputOf = (row: Row): Row | undefined =>
    tool.input
      ? tool.input.safeParse(Object.fromEntries(fields.map((field) => [field, row[field] ?? undefined]))).data
      : {};
  const sampled = own.map(inputOf).find(Boolean);
  // A query takes NULL for whatever is left out, which still shows whether it runs.
  const input = sampled ?? [{}, ...others].map(inputOf).find(Boolean) ?? ("query" in run.source && {});
  if (!input) return noInput("query", tool);

  const wording = { step: "query", remedy: "An agent that is woken could not read the detail." };
  const context = contextOf(run.subject ?? null);
  const read = await probe(run, wording, () => readSome(tool.run(input, context), TOOL_ROWS));
  if (read.failed) return read.failed;
  const { rows, isComplete } = read.value;
  const [, absent] =
    scopeEntries(tool.scope).find(([, column]) => rows.some((row) => !(column in row))) ?? [];
  if (absent)
    return problem(
      "columns",
      `Its rows have no ${absent}, so nobody gets them.`,
      "Return the scope's column.",
    );
  if (rows.length === 0 && Object.values(sampled ?? {}).some((argument) => argument !== undefined))
    return hint(
      "query",
      `With ${JSON.stringify(input)}, taken from a sample event, it returns no rows.`,
      "An agent that is woken would find nothing. Compare the query's conditions with the event's values, or pass --subject if it uses :subject.",
    );
  const count = `${isComplete ? "" : "at least "}${counted(rows.length, "row")}`;
  return ok("query", `With ${JSON.stringify(input)} it returns ${count} in ${read.took}.`);
}

async function checkRequest(run: CheckRun, tool: RequestTool, samples: Samples): Promise<Finding> {
  const { api, login } = run;
  const own = samples.own.map((row) => inputFrom(tool, row));
  const unfit = own.find((input) => input instanceof Error);
  if (unfit)
    return problem("request", `${unfit.message}.`, "Return a column of that name from the event's query.");
  const borrowed = samples.others.map((row) => inputFrom(tool, row));
  const inputs = [...own.reverse(), tool.input.safeParse({}).data, ...borrowed.reverse()];
  const input = inputs.find((one): one is Row => one !== undefined && !(one instanceof Error));
  if (!input) return noInput("request", tool);
  if (!api || !login) return hint("request", "It was not made, because there is nobody to make it as.");

  const line = `${describeRequest(tool, input, login.subject)}, as "${login.subject}"`;
  const remedy = "Until it does, its calls fail and its events wait.";
  const wording = { step: "request", fails: `${line}, gets no answer`, remedy, address: API_URL };
  const sent = await probe(run, wording, () => api.send(login, tool.request, input));
  if (sent.failed) return sent.failed;
  const outcome = sent.value;
  const answered = `${line}, is answered in ${sent.took}`;
  if (outcome.type === "text") return ok("request", `${answered}, with text.`);
  if (outcome.type === "ok") {
    const advice = "Wakeline reads past it. Turn off the display of warnings in the app.";
    return outcome.hasStrayOutput
      ? hint("request", `${answered}, with stray output around its JSON.`, advice)
      : ok("request", `${answered}.`);
  }
  if (outcome.type === "refused") {
    const advice = "If they can see that item in the app, the path or pick is wrong.";
    return hint("request", `${line}, is refused: ${outcome.reason}`, advice);
  }
  const failed = failure(wording, [outcome.reason, outcome.words].filter(Boolean).join(": "));
  // Another event's column of the same name may mean something else.
  return borrowed.includes(input) && outcome.isLasting
    ? hint(
        "request",
        failed.text,
        "Its input was taken from an event that names another tool, and may not fit.",
      )
    : failed;
}

function inputFrom(tool: RequestTool, row: Row): Row | undefined | Error {
  try {
    const input = argumentsFrom(tool, row);
    if (input) describeRequest(tool, input, NOBODY);
    return input;
  } catch (error) {
    if (error instanceof BadArgument || error instanceof Refusal) return error;
    throw error;
  }
}
