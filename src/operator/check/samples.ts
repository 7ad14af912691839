// What a person would get of some sample events, and what the app's answers prove of them. Nothing is sent or recorded.
import { type AppAnswer, askApp } from "../../feed/access/ask-app.ts";
import { goesTo, type LoggedEvent, toOccurrence } from "../../feed/event.ts";
import { withOnly } from "../../feed/values.ts";
import type { EventKind } from "../../source/catalog.ts";
import { clipped, type Finding, hint, needsInWords, ok } from "../finding.ts";
import { type CheckRun, failure, probe } from "./probe.ts";

type Answers = Map<LoggedEvent, AppAnswer>;

export async function checkSamples(run: CheckRun, kind: EventKind, samples: LoggedEvent[]) {
  const { answers, failed } = await askAbout(run, kind, samples);
  const findings: Finding[] = [];
  for (const sample of samples) {
    const fails = `The host cannot say who gets ${asSent(kind, sample)}`;
    const wording = { step: "sample", fails, remedy: "Until it can, deliveries wait." };
    const tried = await probe(run, wording, () => sampleFinding(run, kind, sample, answers.get(sample)));
    findings.push(tried.failed ?? tried.value);
  }
  return findings.concat(failed ?? proofFinding(run, kind, answers) ?? []);
}

/** Asks the app about each sample as the server would, up to the first failure. */
async function askAbout(run: CheckRun, kind: EventKind, samples: LoggedEvent[]) {
  const { api, access, clock, login } = run;
  const answers: Answers = new Map();
  if (!api || !login || !kind.confirmedBy) return { answers };
  const fails = `${kind.tool} cannot confirm it`;
  const wording = { step: "proof", fails, remedy: "Until it can, nobody gets it." };
  for (const sample of samples) {
    const { value, failed } = await probe(run, wording, () =>
      askApp({ api, access, clock }, kind, sample, { login }),
    );
    if (failed) return { answers, failed };
    if ("reason" in value) return { answers, failed: failure(wording, value.reason) };
    answers.set(sample, value);
  }
  return { answers };
}

async function sampleFinding(run: CheckRun, kind: EventKind, sample: LoggedEvent, answer?: AppAnswer) {
  const { access, rule, subject } = run;
  const data = asSent(kind, sample);
  if (subject === undefined) return ok("sample", data);
  const withheld = (why: string): Finding => hint("sample", `${subject} would not get ${data}, which ${why}`);
  const check = access.newCheck();
  // Bound to nobody yet, so it passes for whoever holds the id.
  const person = { subject, since: null, suspendedAt: null, tools: null, acts: [] };
  if ((await rule.standing(check, person, kind)) !== "good") return withheld("they are not offered");
  if (!goesTo(kind, subject, sample)) return withheld(`goes only to the subject in ${kind.to}`);
  const [visible] = await rule.keepVisible(check, person, kind, [sample]);
  if (visible && kind.confirmedBy && !answer) return withheld("waits until the app can be asked as them");
  if (!visible || (kind.confirmedBy && answer?.type !== "yes")) {
    const app = kind.confirmedBy ? [`the app to allow ${kind.tool}`] : [];
    return withheld(`needs ${[...needsInWords(kind, sample), ...app].join(" and ")}`);
  }
  const sent = answer?.type === "yes" ? withOnly(kind, visible, answer.shown) : visible;
  return ok("sample", `${subject} would get ${asSent(kind, sent)}`);
}

function asSent(kind: EventKind, event: LoggedEvent): string {
  const { tool: _, ...sent } = toOccurrence(kind, event).data;
  return clipped(JSON.stringify(sent), 300);
}

/** Names the fields that the app's answers do not show. */
function proofFinding({ login }: CheckRun, kind: EventKind, answers: Answers): Finding | undefined {
  const { tool, fields, ids, filters } = kind;
  const yeses = [...answers].flatMap(([{ data }, one]) => (one.type === "yes" ? { data, ...one } : []));
  if (yeses.length === 0) {
    const isRefusedBy2xx = [...answers.values()].some((one) => one.type === "refused" && one.status < 300);
    const text = `The app answers ${tool} with a 2xx, but shows "${login?.subject}" none of the samples.`;
    const remedy = 'If they can see those in the app, "found", "pick" or "api.error" is wrong.';
    return isRefusedBy2xx ? hint("proof", text, remedy) : undefined;
  }
  const isUnshown = (field: string): boolean =>
    yeses.some(
      ({ data, shown }) => !shown.includes(field) && (data[field] != null || filters.includes(field)),
    );
  const unshown = Object.keys(fields)
    .filter((field) => !ids.includes(field) && isUnshown(field))
    .map((field) =>
      yeses.some(({ shown }) => shown.includes(field)) ? `${field} (in some samples)` : field,
    );
  if (unshown.length === 0)
    return ok("proof", `The answer to ${tool} shows the item and each of its fields.`);
  return hint(
    "proof",
    `The answer to ${tool}, as "${login?.subject}", does not show ${unshown.join(", ")}. Events leave out such a value, and a filter on it lets them through.`,
    'Where whoever may read the item may know the field, give it "withItem": true.',
  );
}
