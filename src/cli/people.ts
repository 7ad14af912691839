// The commands that let one person in, shut them out, and let them back in.
import { Command, Option } from "commander";
import { INVITE_HOURS, Invites } from "../auth/sign-in/invites.ts";
import { SignIns } from "../auth/sign-in/sign-ins.ts";
import { invite, offboardPerson, type PeopleParts, requireMember } from "../operator/admin/people.ts";
import { UsageError } from "../runtime/errors.ts";
import { positiveNumber } from "./common/numbers.ts";
import { onStore } from "./common/options.ts";
import { advise, print } from "./common/output.ts";

const MAX_INVITE_HOURS = 30 * 24;

interface Options {
  subject: string;
  hours: number;
  cancel?: true;
  rebind?: true;
}

type Work = (parts: PeopleParts, options: Options) => void | Promise<void>;

export const inviteCommand: Command = personCommand("invite", inviteOrCancel)
  .description("make a one-time code that signs a person in")
  .option("--hours <n>", "how long the code lasts", positiveNumber(MAX_INVITE_HOURS), INVITE_HOURS)
  .addOption(
    new Option("--cancel", "instead cancel their unused codes and sign them out").conflicts("hours"),
  );

export const offboardCommand: Command = personCommand("offboard", (parts, { subject }) =>
  advise(offboardPerson(parts, subject)),
).description(
  "end all that a person has: keys, connections, sign-ins, unused codes and their linked account",
);

export const resumeCommand: Command = personCommand("resume", resume)
  .description("let a person who left and is back use their suspended keys and sign-ins again")
  .option("--rebind", 'also where "since" differs: only for the same person, after that column changed');

function personCommand(name: string, work: Work): Command {
  const command = onStore(new Command(name), work);
  return command.requiredOption("--subject <id>", "the person, by the host app's user id");
}

async function inviteOrCancel(parts: PeopleParts, { subject, hours, cancel }: Options): Promise<void> {
  if (cancel) return cancelInvites(parts, subject);
  print(await invite(parts, subject, hours));
  advise(
    `Send it with ${parts.settings.publicUrl}/connections. Whoever types it there within ${hours} h is signed in as "${subject}". It works once.`,
  );
}

function cancelInvites({ store, clock }: PeopleParts, subject: string): void {
  const codes = new Invites(store, clock).cancel(subject);
  const browsers = new SignIns(store, clock).endAll(subject);
  advise(
    `Codes cancelled: ${codes}. Browsers signed out: ${browsers}. Connections are left as they are; "wakeline offboard" ends those too.`,
  );
}

async function resume({ members }: PeopleParts, { subject, rebind }: Options): Promise<void> {
  const member = await requireMember(members, subject, "Nothing was resumed");
  if (!members.resume(subject, member, { rebind }))
    throw new UsageError(
      `"${subject}" has nothing suspended that was made for them. If they are the same person and their "since" has changed, add --rebind.`,
    );
  advise(`Resumed the keys, connections and sign-ins of "${subject}". Their clients must subscribe again.`);
}
