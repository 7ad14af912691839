import { Refusal } from "../../feed/refusal.ts";
import type { Login, RequestTool } from "../../source/api/contract.ts";
import { argumentsFrom } from "../../source/api/proof.ts";
import { BadArgument } from "../../source/api/template.ts";
import type { Row } from "../../source/contract.ts";
import { describeRequest } from "../../tools/request-tool.ts";
import { type Finding, hint, ok, problem } from "../finding.ts";
import { NOBODY } from "../questions.ts";
import { connectionRemedy } from "./remedies.ts";
import { type CheckRun, type Samples, tried } from "./run.ts";

/** Makes a reading request with the values of a sample event. A writing one is never made. */
export async function checkRequestTool(
  { core }: CheckRun,
  login: Login | undefined,
  tool: RequestTool,
  samples: Samples,
): Promise<Finding> {
  const own = samples.own.map((row) => inputFrom(tool, row));
  const misfit = own.find((input) => input instanceof Error);
  if (misfit)
    return problem("request", `${misfit.message}.`, "Return a column of that name from the event's query.");
  const borrowed = samples.others.map((row) => inputFrom(tool, row));
  const inputs = [...own.reverse(), tool.input.safeParse({}).data, ...borrowed.reverse()];
  const input = inputs.find((one): one is Row => one !== undefined && !(one instanceof Error));
  if (!input)
    return hint(
      "request",
      `It was not made, because no sample event supplies its input (${Object.keys(tool.input.shape).join(", ")}).`,
    );
  if (!login) return hint("request", "It was not made, because there is nobody to make it as.");

  const line = `${describeRequest(tool, input, login.subject)}, as "${login.subject}"`;
  const {
    value: outcome,
    took,
    error,
  } = await tried(core, async () => core.api?.send(login, tool.request, input));
  if (outcome?.type === "ok" && outcome.hasStrayOutput)
    return hint(
      "request",
      `${line}, is answered in ${took}, with stray output around its JSON.`,
      "Wakeline reads past it. Turn off the display of warnings in the app.",
    );
  if (outcome?.type === "ok") return ok("request", `${line}, is answered in ${took}.`);
  if (outcome?.type === "text") return ok("request", `${line}, is answered in ${took}, with text.`);
  if (outcome?.type === "refused")
    return hint(
      "request",
      `${line}, is refused: ${outcome.reason}`,
      "If they can see that item in the app, the path or pick is wrong.",
    );

  const reason = [outcome?.reason ?? error, outcome?.words].filter(Boolean).join(": ");
  // Another event's column of the same name may mean something else.
  if (borrowed.includes(input) && outcome?.isLasting)
    return hint(
      "request",
      `${line}, gets no answer: ${reason}`,
      "Its input was taken from an event that names another tool, and may not fit.",
    );
  const remedy = connectionRemedy(outcome?.reason ?? error ?? "", "source.api.url") ?? "";
  return problem(
    "request",
    `${line}, gets no answer: ${reason}`,
    `${remedy} Until it does, its calls fail and its events wait.`.trim(),
  );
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
