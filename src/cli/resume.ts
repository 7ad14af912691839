import type { Command } from "commander";
import type { Core } from "../core.ts";
import { reasonOf } from "../operator/finding.ts";
import { UsageError } from "../runtime/errors.ts";
import { type ConfigOptions, configuredCommand, withCore } from "./common/options.ts";
import { advise } from "./common/output.ts";

type ResumeOptions = ConfigOptions & { subject: string; rebind?: true };

export function resumeCommand(): Command {
  return configuredCommand("resume")
    .description("let a person who left and is back use their suspended keys and sign-ins again")
    .requiredOption("--subject <id>", "the person, by the host app's user id")
    .option("--rebind", 'also where "since" differs: only for the same person, after that column changed')
    .action((options: ResumeOptions) => withCore(options, (core) => resume(core, options)));
}

async function resume({ members }: Core, { subject, rebind }: ResumeOptions): Promise<void> {
  const member = await members.find(subject).catch((error) => {
    throw new UsageError(`The host cannot say who "${subject}" is: ${reasonOf(error)}`);
  });
  if (!member)
    throw new UsageError(`The host says that "${subject}" is not a member, so nothing was resumed.`);
  if (!members.resume(subject, member, { rebind })) {
    throw new UsageError(
      `"${subject}" has nothing suspended that was made for them. If they are the same person and their "since" has changed, add --rebind.`,
    );
  }
  advise(`Resumed the keys, connections and sign-ins of "${subject}". Their clients must subscribe again.`);
}
