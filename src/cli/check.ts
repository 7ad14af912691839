import type { Command } from "commander";
import { check } from "../operator/check/check.ts";
import { counted, problemsIn, type Section } from "../operator/finding.ts";
import { printSection } from "./findings.ts";
import { type ConfigOptions, configuredCommand, readConfig } from "./options.ts";
import { paint, print, printJson } from "./output.ts";

type CheckOptions = ConfigOptions & { subject?: string; json?: true };

export function checkCommand(): Command {
  return configuredCommand("check")
    .description("try the config against the live host and the public URL, changing nothing")
    .option("--subject <id>", "also show which sample events this person would get")
    .option("--json", "print JSON")
    .addHelpText("after", "\nIt exits with 1 if it finds a problem. A hint is not a problem.")
    .action(run);
}

async function run(options: CheckOptions): Promise<void> {
  const sections: Section[] = [];
  for await (const section of check(readConfig(options), options.subject)) {
    sections.push(section);
    if (!options.json) printSection(section);
  }
  const problems = problemsIn(sections).length;
  if (options.json) printJson({ problems, sections });
  else
    print(
      problems > 0
        ? paint("red", `Found ${counted(problems, "problem")}.`)
        : paint("green", "Found no problems."),
    );
  process.exitCode = problems > 0 ? 1 : 0;
}
