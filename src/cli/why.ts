import type { Command } from "commander";
import { verdictOf, why } from "../operator/why/why.ts";
import { isServing } from "../store/lock.ts";
import { COLOURS, printSection } from "./findings.ts";
import { type ConfigOptions, configuredCommand, withCore } from "./options.ts";
import { inert, paint, print, printJson } from "./output.ts";

type WhyOptions = ConfigOptions & { subject: string; event?: string; json?: true };

export function whyCommand(): Command {
  return configuredCommand("why")
    .description("say why a person did or did not get an event, and what to do about it")
    .requiredOption("--subject <id>", "the person, by the host app's user id")
    .option("--event <name>", "one event type, instead of all that they have tried to watch")
    .option("--json", "print JSON")
    .action(run);
}

async function run(options: WhyOptions): Promise<void> {
  const diagnosis = await withCore(options, (core) => why(core, options, isServing(core.settings.dataDir)));
  if (options.json) return printJson(diagnosis);
  for (const section of diagnosis.sections) printSection(section);
  const { status, text } = verdictOf(diagnosis);
  print(paint(COLOURS[status], inert(text)));
}
