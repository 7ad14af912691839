import { ifReplaced } from "../../auth/accounts/sessions.ts";
import { belongsTo } from "../../feed/access/holder.ts";
import type { ApiClient } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import { pathToShow } from "../../source/api/secrets.ts";
import { type Upstream, upstreamWrites } from "../../source/api/upstream.ts";
import { clashOf } from "../../tools/upstream-tools.ts";
import { counted, type Finding, hint, ok, problem } from "../finding.ts";
import { API_URL } from "../remedies.ts";
import { checkSameApp } from "./app.ts";
import { type CheckRun, NOBODY, probe } from "./probe.ts";

const LINK = 'Link a token with "wakeline accounts link", and check again.';

/** The login is for the checks that follow. */
type LoggedIn = { findings: Finding[]; login?: Login };

/** Tries the app's API as nobody, and then as one person. */
export async function checkApi(run: CheckRun, api: ApiClient): Promise<LoggedIn> {
  const stranger = await checkStranger(run, api);
  const { findings = [], login } = stranger.status === "ok" ? await checkLogin(run, api) : {};
  return { findings: [stranger, ...findings, ...(await checkSameApp({ ...run, login }, api))], login };
}

async function checkStranger(run: CheckRun, api: ApiClient): Promise<Finding> {
  const { url, whoami } = api.settings;
  const madeUp = api.needsToken ? { subject: "", token: `wakeline-check:${NOBODY}` } : { subject: NOBODY };
  const remedy = `Check ${API_URL} and the request that is named.`;
  const wording = { step: "api", fails: `${url} does not answer`, remedy, address: API_URL };
  const { value, failed } = await probe(run, wording, async () => (await api.logInAndAsk(madeUp)).whoami);
  if (typeof value === "object")
    return problem(
      "api",
      `${url}${pathToShow(whoami)} takes a made-up ${api.needsToken ? "token" : "subject"} for user ${value.subject}.`,
      "The app must tell people apart by source.api.headers. Look for a header there that signs everyone in.",
    );
  // An app may well answer 404 when it is asked to act as a user whom it does not have.
  if (failed && (api.needsToken || !/HTTP 4\d\d/.test(failed.text))) return failed;
  return ok("api", `${url} answers, and turns a stranger away.`);
}

/** Asks the app who one person is. */
export async function checkLogin(run: CheckRun, { needsToken }: ApiClient): Promise<LoggedIn> {
  const { accounts, members } = run;
  const faults = accounts.faults().map(({ text, remedy }) => problem("accounts", text, remedy));
  const subject = run.subject ?? accounts.list().find(({ state }) => state === "linked")?.subject;
  const member = subject && (await members.find(subject).catch(() => undefined));
  const account = subject && accounts.find(subject);
  if (!subject || !member || (needsToken && !(account && belongsTo(account, member)))) {
    const text = "There is nobody to ask as, so whoami and the reading requests were not tried.";
    return { findings: [...faults, hint("whoami", text, needsToken ? LINK : "Pass --subject.")] };
  }
  const verified = async (): Promise<Login> => {
    const own = await accounts.loginOf(subject, member);
    await accounts.verify(own);
    return own;
  };
  const remedy = needsToken ? LINK : "Check source.api.headers.";
  const wording = { step: "whoami", fails: `For "${subject}"`, remedy, address: API_URL };
  const login = await probe(run, wording, () => verified().catch(ifReplaced(verified)));
  const finding =
    login.failed ?? ok("whoami", `The app knows "${subject}" by their login, and said so in ${login.took}.`);
  return { findings: [...faults, finding], login: login.value };
}

export async function checkUpstream(run: CheckRun, upstream: Upstream): Promise<Finding[]> {
  const { catalog, subject, login } = run;
  const { url } = upstream.settings;
  const asker = upstream.needs === "token" ? login : { subject: subject ?? login?.subject ?? NOBODY };
  if (!asker) return [hint("tools", `${url} was not tried, because there is nobody to ask as.`, LINK)];
  const fails = `${url} does not list its tools`;
  const remedy = "Events and this config's own tools go on meanwhile.";
  const wording = { step: "tools", fails, remedy, address: "source.upstream.url" };
  const listing = await probe(run, wording, () => upstream.tools(asker));
  if (listing.failed) return [listing.failed];

  const { tools, flaws } = listing.value;
  const writing = tools.filter(upstreamWrites).length;
  const findings = [
    ok(
      "tools",
      `${url} lists ${counted(tools.length, "tool")} in ${listing.took}, of which ${writing} may write.`,
    ),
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
