import type { Command } from "commander";
import type { Members } from "../feed/access/members.ts";
import { requireMember } from "../operator/admin/people.ts";
import { UsageError } from "../runtime/errors.ts";
import { type ConfigOptions, configuredCommand, withCore } from "./common/options.ts";
import { advise } from "./common/output.ts";

type ResumeOptions = ConfigOptions & { subject: string; rebind?: true };

export function resumeCommand(): Command {
  return configuredCommand("resume")
    .description("let a person who left and is back use their suspended keys and sign-ins again")
    .requiredOption("--subject <id>", "the person, by the host app's user id")
    .option("--rebind", 'also where "since" differs: only for the same person, after that column changed')
    .action((options: ResumeOptions) => withCore(options, ({ members }) => resume(members, options)));
}

async function resume(members: Members, { subject, rebind }: ResumeOptions): Promise<void> {
  const member = await requireMember(members, subject, "Nothing was resumed");
  if (!members.resume(subject, member, { rebind })) {
    throw new UsageError(
      `"${subject}" has nothing suspended that was made for them. If they are the same person and their "since" has changed, add --rebind.`,
    );
  }
  advise(`Resumed the keys, connections and sign-ins of "${subject}". Their clients must subscribe again.`);
}
