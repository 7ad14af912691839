import { ifReplaced } from "../../auth/accounts/sessions.ts";
import { belongsTo } from "../../feed/access/members.ts";
import type { ApiClient } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import { pathToShow } from "../../source/api/secrets.ts";
import { type Upstream, upstreamWrites } from "../../source/api/upstream.ts";
import { clashOf } from "../../tools/upstream-tools.ts";
import { counted, type Finding, hint, ok, problem } from "../finding.ts";
import { NOBODY } from "../questions.ts";
import { connectionRemedy } from "./remedies.ts";
import { type CheckRun, tried } from "./run.ts";

const LINK = 'Link a token with "wakeline accounts link", and check again.';

/** Tries the app's API as nobody and as one person, whose login is returned for the checks that follow. */
export async function checkApi(
  run: CheckRun,
  api: ApiClient,
): Promise<{ findings: Finding[]; login?: Login }> {
  const { core } = run;
  const { url, whoami } = api.settings;
  const madeUp = api.needsToken ? { subject: "", token: `wakeline-check:${NOBODY}` } : { subject: NOBODY };
  const stranger = await tried(core, async () => (await api.logInAndAsk(madeUp)).whoami);
  if (typeof stranger.value === "object") {
    const text = `${url}${pathToShow(whoami.request)} takes a made-up ${api.needsToken ? "token" : "subject"} for user ${stranger.value.subject}.`;
    const remedy =
      "The app must tell people apart by source.api.headers. Look for a header there that signs everyone in.";
    return { findings: [problem("api", text, remedy)] };
  }
  // An app may well answer 404 when it is asked to act as a user whom it does not have.
  if (stranger.error !== undefined && (api.needsToken || !/HTTP 4\d\d/.test(stranger.error))) {
    const remedy =
      connectionRemedy(stranger.error, "source.api.url") ??
      "Check source.api.url and the request that is named.";
    return { findings: [problem("api", `${url} does not answer: ${stranger.error}`, remedy)] };
  }
  const { findings, login } = await checkLogin(run, api);
  return { findings: [ok("api", `${url} answers, and turns a stranger away.`), ...findings], login };
}

/** Asks the app who one person is. */
export async function checkLogin(
  run: CheckRun,
  api: ApiClient,
): Promise<{ findings: Finding[]; login?: Login }> {
  const { core } = run;
  const faults = core.accounts.faults().map(({ text, remedy }) => problem("accounts", text, remedy));
  const subject = run.subject ?? core.accounts.list().find(({ state }) => state === "linked")?.subject;
  const member = subject === undefined ? undefined : await core.members.find(subject).catch(() => undefined);
  const account = subject === undefined ? undefined : core.accounts.find(subject);
  if (subject === undefined || !member || (api.needsToken && !(account && belongsTo(account, member)))) {
    const text = "There is nobody to ask as, so whoami and the reading requests were not tried.";
    return { findings: [...faults, hint("whoami", text, api.needsToken ? LINK : "Pass --subject.")] };
  }
  const verified = async (): Promise<Login> => {
    const own = await core.accounts.loginOf(subject, member);
    await core.accounts.verify(own);
    return own;
  };
  const { value: login, took, error = "" } = await tried(core, () => verified().catch(ifReplaced(verified)));
  const remedy =
    connectionRemedy(error, "source.api.url") ?? (api.needsToken ? LINK : "Check source.api.headers.");
  const finding = login
    ? ok("whoami", `The app knows "${subject}" by their login, and said so in ${took}.`)
    : problem("whoami", `For "${subject}": ${error}.`, remedy);
  return { findings: [...faults, finding], login };
}

export async function checkUpstream(
  { core, subject }: CheckRun,
  upstream: Upstream,
  login: Login | undefined,
): Promise<Finding[]> {
  const { catalog } = core;
  const { url } = upstream.settings;
  const asked = upstream.needs === "token" ? login : { subject: subject ?? login?.subject ?? NOBODY };
  if (!asked) return [hint("tools", `${url} was not tried, because there is nobody to ask as.`, LINK)];
  const { value: listing, took, error = "" } = await tried(core, () => upstream.tools(asked));
  if (!listing)
    return [
      problem(
        "tools",
        `${url} does not list its tools: ${error}`,
        `${connectionRemedy(error, "source.upstream.url") ?? ""} Events and this config's own tools go on meanwhile.`.trim(),
      ),
    ];

  const { tools, flaws } = listing;
  const writing = tools.filter(upstreamWrites).length;
  const findings = [
    ok("tools", `${url} lists ${counted(tools.length, "tool")} in ${took}, of which ${writing} may write.`),
    ...flaws.map((flaw) => hint("tools", `In its listing, ${flaw}.`)),
  ];
  for (const clash of tools.flatMap((tool) => clashOf(catalog, tool, url) ?? []))
    findings.push(problem("tools", `${clash}.`, "Rename one. Until then the upstream's is left out."));
  for (const { name, tool } of catalog.events.values()) {
    const theirs = tools.find((one) => one.name === tool);
    if (catalog.tools.has(tool) || (theirs && !upstreamWrites(theirs))) continue;
    const text = `${name} is read by "${tool}", which ${theirs ? "does not say that it is read-only" : "the upstream does not list"}.`;
    findings.push(
      theirs
        ? hint("events", text, "Only connections that may act can call it.")
        : problem("events", text, "Name one of its tools, or of source.tools."),
    );
  }
  return findings;
}
