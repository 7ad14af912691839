// The summary: for each event type that they watch, what stands in its way, and how each of their watches is doing.
import type { EventKind } from "../../source/catalog.ts";
import { type Finding, hint, ok, problemsIn, type Section } from "../finding.ts";
import { watchFindings } from "./current-watch.ts";
import { flowFindings, heldFindings, refusalOf, rowFindings } from "./event-type.ts";
import type { Evidence } from "./evidence.ts";
import { type Asked, causeIn, findingsIn, type Report, softened } from "./report.ts";
import { endFinding, isLeftBehind, titleOf, verificationFindings, type WatchRecord } from "./watches.ts";

export async function summarize(asked: Asked, kinds: EventKind[]): Promise<Report> {
  const { evidence, watches } = asked;
  const sections: Section[] = [];
  for (const kind of kinds) sections.push(...(await typeSections(asked, kind)));
  const unconfigured = watches.filter(({ name }) => !evidence.core.catalog.events.has(name));
  sections.push(...endSections(asked, unconfigured));
  return (context) => {
    const all = [context, ...sections];
    return { sections: all, verdict: causeIn(all) ?? soundVerdict(findingsIn(all), watches) };
  };
}

/** The events that they watch or have tried to; failing that, those that they could; failing that, all. */
export async function kindsOfInterest({ evidence, usable, watches }: Asked): Promise<EventKind[]> {
  const all = [...evidence.core.catalog.events.values()];
  const relevant = watches.filter((watch) => !watch.end || endFinding(evidence, watch, watches));
  const tried = all.filter(
    (kind) =>
      relevant.some(({ name }) => name === kind.name) ||
      verificationFindings(evidence, kind, usable, watches).length > 0,
  );
  if (tried.length > 0 || relevant.length > 0) return tried;
  const offered = [];
  for (const kind of all) if (!(await refusalOf(evidence, kind, usable))) offered.push(kind);
  return offered.length > 0 ? offered : all;
}

async function typeSections(asked: Asked, kind: EventKind): Promise<Section[]> {
  const { evidence, usable, watches } = asked;
  const title = kind.name;
  const own = watches.filter(({ name }) => name === kind.name);
  const current = own.filter(({ end }) => !end);
  const ended = endSections(asked, own);
  const isUnused = own.length > 0 && current.every((watch) => isLeftBehind(watch, watches));

  const refusal = await refusalOf(evidence, kind, usable);
  if (refusal) {
    const section = { title, findings: [refusal] };
    return [isUnused && problemsIn(ended).length === 0 ? softened(section) : section, ...ended];
  }
  const subscribing = verificationFindings(evidence, kind, usable, own);
  const hasWebhook = watches.some(({ subscription, end }) => subscription && !end);
  if (!hasWebhook && subscribing.length + ended.length === 0) subscribing.push(noWebhook(evidence, current));

  const flow = {
    title,
    findings: [...flowFindings(evidence, kind), ...(await heldFindings(evidence, kind))],
  };
  const watching: Section[] = [];
  if (current.length > 0) {
    const past = await evidence.pastOf(kind);
    const from = Math.min(...current.map(({ startedAt }) => startedAt));
    flow.findings.push(...(await rowFindings(evidence, kind, past, from)));
    for (const watch of current) {
      const findings = await watchFindings(evidence, past, watch, current);
      watching.push(
        isLeftBehind(watch, watches)
          ? softened({ title: `${titleOf(watch)}, no longer in use`, findings })
          : { title: titleOf(watch), findings },
      );
    }
  }
  // How a type is doing explains nothing to someone who no longer watches it.
  const { findings } = isUnused ? softened(flow) : flow;
  return [{ title, findings: [...subscribing, ...findings] }, ...ended, ...watching];
}

function noWebhook({ subject }: Evidence, current: WatchRecord[]): Finding {
  if (subject === null)
    return hint(
      "subscribed",
      "No webhook subscription was made. A workspace key's polls and streams are not recorded.",
    );
  if (current.length > 0)
    return hint("subscribed", "They have no webhook, so events reach them only while their client asks.");
  const text = "No webhook subscription was made, and no client has asked for this event lately.";
  return hint("subscribed", text, "Have them ask their assistant to watch for it.");
}

function endSections({ evidence, watches }: Asked, among: WatchRecord[]): Section[] {
  return among.flatMap((watch) => {
    const finding = endFinding(evidence, watch, watches);
    return finding ? { title: titleOf(watch), findings: [finding] } : [];
  });
}

function soundVerdict(findings: Finding[], watches: WatchRecord[]): Finding {
  const current = watches.filter(({ end }) => !end);
  const hints = findings.filter(({ status }) => status === "hint");
  const unwatched = hints.find(({ step }) => step === "subscribed");
  if (unwatched && current.length === 0)
    return { ...unwatched, text: `Nothing is broken. ${unwatched.text}` };
  const notable = hints.find(({ step }) => ["scope", "withheld", "lease", "stopped"].includes(step));
  if (notable) return { ...notable, text: `Nothing is broken. See ${notable.step}: ${notable.text}` };
  if (hints.filter(({ step }) => step === "recorded").length === current.length)
    return ok(
      "recorded",
      "Nothing is broken. Nothing that they may see has happened since they began to watch.",
    );
  return ok("all", "Nothing is broken.");
}
