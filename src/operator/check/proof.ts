import { askApp } from "../../feed/access/ask-app.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import type { ApiClient } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import type { EventKind } from "../../source/catalog.ts";
import { type Finding, hint, ok, problem } from "../finding.ts";
import { type CheckRun, tried } from "./run.ts";

/** Asks the app about some sample events as the server would, and names what its answers do not prove. */
export async function proofFindings(
  { core }: CheckRun,
  kind: EventKind,
  samples: LoggedEvent[],
  login: Login,
): Promise<Finding[]> {
  const { tool, fields, ids, filters } = kind;
  const asker = { ...core, api: core.api as ApiClient };
  const shown = new Set<string>();
  const unshown = new Set<string>();
  let yeses = 0;
  let isRefusedBy2xx = false;
  for (const sample of samples) {
    const { value: answer, error } = await tried(core, () => askApp(asker, kind, sample, { login }));
    if (!answer || "reason" in answer)
      return [
        problem(
          "proof",
          `${tool} cannot confirm it: ${answer?.reason ?? error}.`,
          "Until it can, nobody gets it.",
        ),
      ];
    isRefusedBy2xx ||= answer.type === "refused" && answer.status < 300;
    if (answer.type !== "yes") continue;
    yeses++;
    for (const field of Object.keys(fields).filter((one) => !ids.includes(one))) {
      if (answer.shown.includes(field)) shown.add(field);
      else if (sample.data[field] != null || filters.includes(field)) unshown.add(field);
    }
  }
  if (isRefusedBy2xx && yeses === 0)
    return [
      hint(
        "proof",
        `The app answers ${tool} with a 2xx, but shows "${login.subject}" none of the samples.`,
        'If they can see those in the app, "found", "pick" or "api.error" is wrong.',
      ),
    ];
  if (yeses === 0) return [];
  if (unshown.size === 0)
    return [ok("proof", `The answer to ${tool} shows the item and each of its fields.`)];
  const named = [...unshown].map((field) => (shown.has(field) ? `${field} (in some samples)` : field));
  return [
    hint(
      "proof",
      `The answer to ${tool}, as "${login.subject}", does not show ${named.join(", ")}. Events leave out such a value, and a filter on it lets them through.`,
      'Where whoever may read the item may know the field, give it "withItem": true.',
    ),
  ];
}
