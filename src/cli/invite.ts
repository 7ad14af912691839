import { type Command, InvalidArgumentError, Option } from "commander";
import { INVITE_HOURS, Invites } from "../auth/sign-in/invites.ts";
import { SignIns } from "../auth/sign-in/sign-ins.ts";
import { invite } from "../operator/admin/people.ts";
import type { Clock } from "../runtime/clock.ts";
import type { Store } from "../store/store.ts";
import { CONNECTIONS_PATH } from "../web/page/paths.ts";
import { type ConfigOptions, configuredCommand, withCore } from "./common/options.ts";
import { advise, print } from "./common/output.ts";

const MAX_HOURS = 30 * 24;

type InviteOptions = ConfigOptions & { subject: string; hours: number; cancel?: true };

export function inviteCommand(): Command {
  return configuredCommand("invite")
    .description("make a one-time code that signs a person in")
    .requiredOption("--subject <id>", "the person, by the host app's user id")
    .option("--hours <n>", "how long the code lasts", parseHours, INVITE_HOURS)
    .addOption(
      new Option("--cancel", "instead cancel their unused codes and sign them out").conflicts("hours"),
    )
    .action(({ subject, hours, ...options }: InviteOptions) =>
      withCore(options, async (core) => {
        if (options.cancel) cancel(core.store, core.clock, subject);
        else showCode(await invite(core, subject, hours), core.settings.publicUrl, subject, hours);
      }),
    );
}

function showCode(code: string, publicUrl: string, subject: string, hours: number): void {
  print(code);
  advise(
    `Send it with ${publicUrl}${CONNECTIONS_PATH}. Whoever types it there within ${hours} h is signed in as "${subject}". It works once.`,
  );
}

function cancel(store: Store, clock: Clock, subject: string): void {
  const codes = new Invites(store, clock).cancel(subject);
  const browsers = new SignIns(store, clock).endAll(subject);
  advise(
    `Codes cancelled: ${codes}. Browsers signed out: ${browsers}. Connections are left as they are; "wakeline offboard" ends those too.`,
  );
}

function parseHours(text: string): number {
  const hours = Number(text);
  if (hours > 0 && hours <= MAX_HOURS) return hours;
  throw new InvalidArgumentError(`It must be a number above 0 and at most ${MAX_HOURS}.`);
}
