import { text } from "node:stream/consumers";
import { Command } from "commander";
import type { Account } from "../auth/accounts/accounts.ts";
import type { Core } from "../core.ts";
import { HostUnavailable } from "../feed/refusal.ts";
import { counted } from "../operator/finding.ts";
import { isoTime, isoTimeOrNull } from "../runtime/clock.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { onStore } from "./common/options.ts";
import { advise, inert, print, printJson, printTable } from "./common/output.ts";

const STATES: Record<Account["state"], string> = {
  linked: "linked",
  refused: "refused by the app",
  unreadable: "unreadable: encrypted with another key",
  elsewhere: "linked at another address",
};

type Parts = Pick<Core, "api" | "accounts" | "members">;

export const accountsCommand: Command = new Command("accounts").description(
  "link, list, move and unlink people's own tokens for the app",
);
onStore(accountsCommand.command("link"), linkOne).description(
  "read a person's token for the app from standard input, keep it, and print whose it is",
);
onStore(accountsCommand.command("list"), listAll)
  .description("list who has linked a token")
  .option("--json", "print JSON");
onStore(accountsCommand.command("move"), moveAll)
  .description("send the linked tokens to source.api.url from now on, because the app has moved there")
  .option("--from <url>", "only the tokens that were linked at this address");
onStore(accountsCommand.command("unlink"), unlinkOne)
  .description("forget a person's token; the events that need it wait")
  .requiredOption("--subject <id>", "the person, by the host app's user id");

async function linkOne(parts: Parts): Promise<void> {
  if (!parts.api?.needsToken)
    throw new UsageError(
      "This config takes nobody's token. That needs source.api, with {token} in its headers or a login.",
    );
  const shape = parts.api.takesUser ? "user:password" : "the token";
  // An argument would stay in the shell's history, and show in the list of processes.
  if (process.stdin.isTTY) advise(`Paste ${shape}, then press Enter and Ctrl-D.`);
  const token = (await text(process.stdin)).trim();
  if (token === "") throw new UsageError(`Standard input is empty. Send ${shape} there.`);

  const { subject, name = "subject" } = await linkToken(parts, token).catch((error) => {
    if (!(error instanceof HostUnavailable)) throw error;
    throw new UsageError(`The app cannot say whose token this is: ${inert(messageOf(error.cause))}`);
  });
  print(inert(subject));
  advise(inert(`Linked the token of ${name} (${subject}).`));
}

/** Links a token for the member whom the app names by it. */
export async function linkToken(parts: Parts, token: string): Promise<{ subject: string; name?: string }> {
  const { api, accounts, members } = parts;
  const identity = await accounts.identify(token);
  if (typeof identity === "string") {
    const form = api?.takesUser ? "It takes user:password, on one line." : "It takes the token alone.";
    const advice = identity === "forbidden" ? "It has too few permissions." : form;
    throw new UsageError(
      `The app does not accept that token. ${advice} ${api?.settings.tokenHelp ?? ""}`.trim(),
    );
  }
  const member = await members.ownerOf(identity);
  if (!member)
    throw new UsageError(
      `The app says that this is "${inert(identity.subject)}", for whom "member" returns no row. Nothing was linked.`,
    );
  accounts.link(identity, member, { token });
  return { subject: identity.subject, name: identity.name ?? member.name };
}

function listAll({ accounts }: Parts, { json }: { json?: true }): void {
  const all = accounts.list().map(({ subject, name, state, url, linkedAt, refusedAt, suspendedAt }) => ({
    subject,
    name,
    state,
    url,
    linkedAt: isoTime(linkedAt),
    refusedAt: isoTimeOrNull(refusedAt),
    suspendedAt: isoTimeOrNull(suspendedAt),
  }));
  const rows = all.map(({ subject, name, state, suspendedAt, linkedAt }) => ({
    SUBJECT: subject,
    NAME: name,
    STATE: suspendedAt ? "suspended" : STATES[state],
    LINKED: linkedAt,
  }));
  if (json) printJson(all);
  else printTable(rows, "Nobody has linked a token yet. People do that when they sign in.");
}

function moveAll({ accounts, api }: Parts, { from }: { from?: string }): void {
  const urls = new Set(accounts.list().flatMap(({ state, url }) => (state === "elsewhere" && url) || []));
  const [url, second] = [...urls].filter((one) => from === undefined || one === from.replace(/\/+$/, ""));
  if (!url) throw new UsageError(`No token was linked at ${from ?? "another address than source.api.url"}.`);
  if (second)
    throw new UsageError(
      `Tokens were linked at ${[...urls].join(" and at ")}. Say with --from which app has moved.`,
    );
  const moved = counted(accounts.move(url), "token");
  advise(`Moved ${moved} from ${url} to ${api?.settings.url}. What waited is now asked about.`);
}

function unlinkOne({ accounts }: Parts, { subject }: { subject: string }): void {
  if (!accounts.unlink(subject))
    throw new UsageError('That subject has no token. "wakeline accounts list" shows who has.');
  advise(`Forgot the token of "${subject}". It stays valid in the app until it is deleted there.`);
}
