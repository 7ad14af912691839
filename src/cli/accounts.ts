import { text } from "node:stream/consumers";
import { Command } from "commander";
import type { Account } from "../auth/accounts/accounts.ts";
import type { Core } from "../core.ts";
import { HostUnavailable } from "../feed/refusal.ts";
import { isoTime } from "../runtime/clock.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { type ConfigOptions, configuredCommand, withCore } from "./common/options.ts";
import { advise, inert, print, printJson, printTable } from "./common/output.ts";

const STATES: Record<Account["state"], string> = {
  linked: "linked",
  refused: "refused by the app",
  unreadable: "unreadable: sealed under another key",
};

export function accountsCommand(): Command {
  const link = configuredCommand("link")
    .description("read a person's token for the app from standard input, keep it, and print whose it is")
    .action((options: ConfigOptions) => withCore(options, (core) => linkOne(core).catch(explain)));

  const list = configuredCommand("list")
    .description("list who has linked a token")
    .option("--json", "print JSON")
    .action((options: ConfigOptions & { json?: true }) =>
      withCore(options, (core) => listAll(core, options.json)),
    );

  const unlink = configuredCommand("unlink")
    .description("forget a person's token; the events that need it wait")
    .requiredOption("--subject <id>", "the person, by the host app's user id")
    .action((options: ConfigOptions & { subject: string }) =>
      withCore(options, (core) => unlinkOne(core, options.subject)),
    );

  return new Command("accounts")
    .description("link, list and unlink people's own tokens for the app")
    .addCommand(link)
    .addCommand(list)
    .addCommand(unlink);
}

async function linkOne({ api, accounts, members }: Core): Promise<void> {
  if (!api?.needsToken)
    throw new UsageError(
      "This config takes nobody's token. That needs source.api, with {token} in its headers.",
    );
  const shape = api.takesBasic ? "user:password" : "the token";
  // An argument would stay in the shell's history, and show in the list of processes.
  if (process.stdin.isTTY) advise(`Paste ${shape}, then press Enter and Ctrl-D.`);
  const token = (await text(process.stdin)).trim();
  if (token === "") throw new UsageError(`Standard input is empty. Send ${shape} there.`);

  const identity = await accounts.identify(token);
  if (!identity) {
    const advice = api.takesBasic ? "It takes user:password, on one line." : "It takes the token alone.";
    throw new UsageError(
      `The app does not accept that token. ${advice} ${api.settings.tokenHelp ?? ""}`.trim(),
    );
  }
  const subject = inert(identity.subject);
  const member = await members.find(identity.subject);
  if (!member)
    throw new UsageError(
      `The app says that this is "${subject}", for whom "member" returns no row. Nothing was linked.`,
    );
  accounts.link(identity, member, { token });
  print(subject);
  advise(`Linked the token of ${inert(identity.name ?? member.name ?? "subject")} (${subject}).`);
}

function listAll({ accounts }: Core, json = false): void {
  const time = (ms: number | null): string | null => (ms === null ? null : isoTime(ms));
  const all = accounts.list().map(({ subject, name, state, linkedAt, refusedAt, suspendedAt }) => ({
    subject,
    name,
    state,
    linkedAt: isoTime(linkedAt),
    refusedAt: time(refusedAt),
    suspendedAt: time(suspendedAt),
  }));
  if (json) printJson(all);
  else if (all.length === 0) advise("Nobody has linked a token yet. People do that when they sign in.");
  else {
    printTable(
      ["SUBJECT", "NAME", "STATE", "LINKED"],
      all.map((one) => [
        one.subject,
        one.name ?? "",
        one.suspendedAt ? "suspended" : STATES[one.state],
        one.linkedAt,
      ]),
    );
  }
}

function unlinkOne({ accounts }: Core, subject: string): void {
  if (!accounts.unlink(subject))
    throw new UsageError('That subject has no token. "wakeline accounts list" shows who has.');
  advise(`Forgot the token of "${subject}". It stays valid in the app until it is deleted there.`);
}

function explain(error: unknown): never {
  if (!(error instanceof HostUnavailable)) throw error;
  throw new UsageError(`The app cannot say whose token this is: ${inert(messageOf(error.cause))}`);
}
