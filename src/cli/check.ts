import { Command } from "commander";
import { check } from "../operator/check/check.ts";
import { counted, findingsIn, type Section } from "../operator/finding.ts";
import { configDrift } from "../operator/running-config.ts";
import { printSection } from "./common/findings.ts";
import { type ConfigOptions, configured, readConfig } from "./common/options.ts";
import { paint, print, printJson } from "./common/output.ts";

type CheckOptions = ConfigOptions & { subject?: string; json?: true };

export const checkCommand: Command = configured(new Command("check"))
  .description("try the config against the live host and the public URL, changing nothing")
  .option("--subject <id>", "also show which sample events this person would get")
  .option("--json", "print JSON")
  .addHelpText("after", "\nIt exits with 1 if it finds a problem. A hint is not a problem.")
  .action(run);

async function run(options: CheckOptions): Promise<void> {
  const sections: Section[] = [];
  const show = (section: Section): void => {
    sections.push(section);
    if (!options.json) printSection(section);
  };
  const config = readConfig(options);
  for await (const section of check(config, options.subject)) show(section);
  const drift = configDrift(config.settings.dataDir, options.config);
  if (drift.length > 0) show({ title: "The running server", findings: drift });
  const problems = findingsIn(sections, "problem").length;
  if (options.json) printJson({ problems, sections });
  else if (problems > 0) print(paint("red", `Found ${counted(problems, "problem")}.`));
  else print(paint("green", "Found no problems."));
  process.exitCode = problems > 0 ? 1 : 0;
}
