import { text } from "node:stream/consumers";
import { Command } from "commander";
import type { Account, Accounts } from "../auth/accounts/accounts.ts";
import type { Members } from "../feed/access/members.ts";
import { HostUnavailable } from "../feed/refusal.ts";
import { counted } from "../operator/finding.ts";
import { isoTime, isoTimeOrNull } from "../runtime/clock.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import type { ApiClient } from "../source/api/client.ts";
import { type ConfigOptions, configuredCommand, withCore } from "./common/options.ts";
import { advise, inert, print, printJson, printTable } from "./common/output.ts";

const STATES: Record<Account["state"], string> = {
  linked: "linked",
  refused: "refused by the app",
  unreadable: "unreadable: sealed under another key",
  elsewhere: "linked at another address",
};

export function accountsCommand(): Command {
  const link = configuredCommand("link")
    .description("read a person's token for the app from standard input, keep it, and print whose it is")
    .action((options: ConfigOptions) =>
      withCore(options, ({ api, accounts, members }) => linkOne(api, accounts, members).catch(explain)),
    );

  const list = configuredCommand("list")
    .description("list who has linked a token")
    .option("--json", "print JSON")
    .action((options: ConfigOptions & { json?: true }) =>
      withCore(options, ({ accounts }) => listAll(accounts, options.json)),
    );

  const unlink = configuredCommand("unlink")
    .description("forget a person's token; the events that need it wait")
    .requiredOption("--subject <id>", "the person, by the host app's user id")
    .action((options: ConfigOptions & { subject: string }) =>
      withCore(options, ({ accounts }) => unlinkOne(accounts, options.subject)),
    );

  const move = configuredCommand("move")
    .description("send the linked tokens to source.api.url from now on, because the app has moved there")
    .option("--from <url>", "only the tokens that were linked at this address")
    .action((options: ConfigOptions & { from?: string }) =>
      withCore(options, ({ api, accounts }) => moveAll(accounts, options.from, api?.settings.url)),
    );

  return new Command("accounts")
    .description("link, list, move and unlink people's own tokens for the app")
    .addCommand(link)
    .addCommand(list)
    .addCommand(move)
    .addCommand(unlink);
}

async function linkOne(api: ApiClient | undefined, accounts: Accounts, members: Members): Promise<void> {
  if (!api?.needsToken)
    throw new UsageError(
      "This config takes nobody's token. That needs source.api, with {token} in its headers or a login.",
    );
  const shape = api.takesUser ? "user:password" : "the token";
  // An argument would stay in the shell's history, and show in the list of processes.
  if (process.stdin.isTTY) advise(`Paste ${shape}, then press Enter and Ctrl-D.`);
  const token = (await text(process.stdin)).trim();
  if (token === "") throw new UsageError(`Standard input is empty. Send ${shape} there.`);

  const identity = await accounts.identify(token);
  if (typeof identity === "string") {
    const form = api.takesUser ? "It takes user:password, on one line." : "It takes the token alone.";
    const advice = identity === "forbidden" ? "It has too few permissions." : form;
    throw new UsageError(
      `The app does not accept that token. ${advice} ${api.settings.tokenHelp ?? ""}`.trim(),
    );
  }
  const subject = inert(identity.subject);
  const member = await members.ownerOf(identity);
  if (!member)
    throw new UsageError(
      `The app says that this is "${subject}", for whom "member" returns no row. Nothing was linked.`,
    );
  accounts.link(identity, member, { token });
  print(subject);
  advise(`Linked the token of ${inert(identity.name ?? member.name ?? "subject")} (${subject}).`);
}

function listAll(accounts: Accounts, json = false): void {
  const all = accounts.list().map(({ subject, name, state, url, linkedAt, refusedAt, suspendedAt }) => ({
    subject,
    name,
    state,
    url,
    linkedAt: isoTime(linkedAt),
    refusedAt: isoTimeOrNull(refusedAt),
    suspendedAt: isoTimeOrNull(suspendedAt),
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

function moveAll(accounts: Accounts, from: string | undefined, to: string | undefined): void {
  const urls = [
    ...new Set(accounts.list().flatMap(({ state, url }) => (state === "elsewhere" && url) || [])),
  ];
  const chosen = urls.filter((url) => from === undefined || url === from.replace(/\/+$/, ""));
  const [url] = chosen;
  if (!url) throw new UsageError(`No token was linked at ${from ?? "another address than source.api.url"}.`);
  if (chosen.length > 1)
    throw new UsageError(
      `Tokens were linked at ${urls.join(" and at ")}. Say with --from which app has moved.`,
    );
  advise(
    `Moved ${counted(accounts.move(url), "token")} from ${url} to ${to}. What waited is now asked about.`,
  );
}

function unlinkOne(accounts: Accounts, subject: string): void {
  if (!accounts.unlink(subject))
    throw new UsageError('That subject has no token. "wakeline accounts list" shows who has.');
  advise(`Forgot the token of "${subject}". It stays valid in the app until it is deleted there.`);
}

function explain(error: unknown): never {
  if (!(error instanceof HostUnavailable)) throw error;
  throw new UsageError(`The app cannot say whose token this is: ${inert(messageOf(error.cause))}`);
}
