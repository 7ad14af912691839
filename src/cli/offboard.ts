import type { Command } from "commander";
import { offboardPerson } from "../operator/admin/people.ts";
import { type ConfigOptions, configuredCommand, withCore } from "./common/options.ts";
import { advise } from "./common/output.ts";

export function offboardCommand(): Command {
  return configuredCommand("offboard")
    .description(
      "end all that a person has: keys, connections, sign-ins, unused codes and their linked account",
    )
    .requiredOption("--subject <id>", "the person, by the host app's user id")
    .action((options: ConfigOptions & { subject: string }) =>
      withCore(options, (core) => advise(offboardPerson(core, options.subject))),
    );
}
