import type { Connection } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import type { Member } from "../../feed/access/check.ts";
import { belongsTo } from "../../feed/access/members.ts";
import { HostUnavailable, NotLinked } from "../../feed/refusal.ts";
import { within } from "../../runtime/deadline.ts";
import type { EventKind } from "../../source/catalog.ts";
import { counted, type Finding, hint, ok, problem, reasonOf, when } from "../finding.ts";
import { type Evidence, PATIENCE_MS } from "./evidence.ts";

/** Whether they can reach the server at all. `usable` are the connections that could be receiving something. */
export async function personFindings(
  evidence: Evidence,
  connections: Connection[],
): Promise<{ findings: Finding[]; usable: Connection[] }> {
  const { core, subject, now } = evidence;
  const findings: Finding[] = [];
  const stop = (finding: Finding) => ({ findings: [...findings, finding], usable: [] });

  if (subject !== null) {
    const offboardedAt = core.connections.offboardedAt(subject);
    if (
      offboardedAt !== null &&
      connections.every(({ revokedAt, createdAt }) => revokedAt !== null && createdAt <= offboardedAt)
    )
      return stop(
        problem("connection", `They were offboarded ${when(offboardedAt, now)}.`, "Nothing is to be mended."),
      );
    const member = await evidence.ask(async (check) => (await check.member(subject)) ?? false);
    if (member === false) {
      const remedy =
        'A subject is the host\'s own user id, exactly as "member" takes it. Check the id, and that the account is active.';
      return stop(problem("member", `The host says that "${subject}" is not a member.`, remedy));
    }
    evidence.member = member;
    if (member) findings.push(ok("member", `The host knows them${member.name ? ` as ${member.name}` : ""}.`));
  }

  const standing = connections.filter(({ revokedAt }) => revokedAt === null);
  const live = standing.filter((connection) => belongsTo(connection, evidence.member ?? {}));
  if (live.length < standing.length) {
    const text = `${counted(standing.length - live.length, "connection")} cannot be used: the person it was made for left, or had this id earlier.`;
    const remedy = `Have them connect again. Only if it is the same person, "wakeline resume --subject ${subject}" revives what they had.`;
    if (live.length === 0) return stop(problem("suspended", text, remedy));
    findings.push(hint("suspended", text, remedy));
  }
  if (live.length === 0) {
    const endedAt = Math.max(0, ...connections.map(({ revokedAt }) => revokedAt ?? 0));
    const text = endedAt ? `The last connection was ended ${when(endedAt, now)}.` : "There is no connection.";
    const remedy =
      subject === null
        ? '"wakeline keys list" shows the keys that exist.'
        : `Have them add ${core.settings.publicUrl}${core.settings.mcpPath} to their client and sign in, or make a key with "wakeline keys create --subject".`;
    return stop(problem("connection", text, remedy));
  }

  const usable = live.filter(({ lastUsedAt }) => lastUsedAt !== null);
  const usedAt = Math.max(0, ...usable.map(({ lastUsedAt }) => lastUsedAt ?? 0));
  const use = usedAt ? `, last used ${when(usedAt, now)}` : "";
  findings.push(ok("connection", `${counted(live.length, "live connection")}${use}.`));
  const unused = live.findLast(({ lastUsedAt }) => lastUsedAt === null);
  if (unused) findings.push((usable.length > 0 ? hint : problem)("token", ...neverUsed(evidence, unused)));
  return { findings, usable };
}

/** Whether the app can be asked as this person. That is a fault only if one of `kinds` needs it. */
export async function accountFindings(evidence: Evidence, kinds: EventKind[]): Promise<Finding[]> {
  const { core, subject, member } = evidence;
  if (!core.api || subject === null || !member) return [];
  const asked = accountFinding(core, subject, member).catch((error) => failureFinding(core, subject, error));
  const finding =
    (await within(PATIENCE_MS, asked)) ??
    failureFinding(core, subject, new HostUnavailable("no answer came"));
  evidence.isNamed = finding.status === "ok";
  const isNeeded = evidence.isNamed || kinds.some(({ confirmedBy }) => confirmedBy);
  return [isNeeded ? finding : { ...finding, status: "hint" }];
}

/** Unlike the server's own `whoami`, this stores nothing, and does not try a token that is known to be dead. */
async function accountFinding(
  { accounts, access, api }: Core,
  subject: string,
  member: Member,
): Promise<Finding> {
  const known = accounts.problemOf(subject, member);
  if (known) throw known;
  const login = await accounts.storedLogin(subject, member);
  const whoami = await access.ask(() => api?.whoami(login));
  if (typeof whoami === "object" && whoami.subject === subject)
    return ok("account", "The app accepts their login.");
  throw whoami === "nameless" || !api?.needsToken
    ? new HostUnavailable("whoami does not name them")
    : new NotLinked("refused", "");
}

function failureFinding({ accounts, settings }: Core, subject: string, error: unknown): Finding {
  if (!(error instanceof HostUnavailable)) throw error;
  if (!(error instanceof NotLinked))
    return problem(
      "host",
      `The app's API does not answer: ${reasonOf(error)}.`,
      "See to the app. Events wait meanwhile.",
    );
  const link = `Have them link a token at ${settings.publicUrl}/connections, or use "wakeline accounts link".`;
  const all = accounts.list().filter(({ suspendedAt }) => suspendedAt === null);
  // A firewall that answers in JSON looks like the app's own word on each token.
  if (all.length > 1 && accounts.find(subject) && all.every(({ state }) => state === "refused"))
    return problem(
      "account",
      `All ${all.length} linked tokens are refused, by the app or by something in front of it.`,
      `Look for a firewall first: the tokens are tried again, and events wait. Otherwise: ${link}`,
    );
  const fault = accounts.faults().find(({ state }) => state === accounts.find(subject)?.state);
  return problem(
    "account",
    fault?.text ?? `${reasonOf(error)}.`,
    `${fault?.remedy ?? link} What waits is then sent.`,
  );
}

function neverUsed({ records, now }: Evidence, { id, kind, label, createdAt }: Connection): [string, string] {
  const which = `${label ? `"${label}", ` : ""}${id}, made ${when(createdAt, now)}`;
  const stripped = 'A proxy may be stripping the Authorization header: "wakeline check" tests that.';
  if (kind !== "grant")
    return [
      `A key was made and never presented (${which}).`,
      `The client must send it as "Authorization: Bearer KEY". ${stripped}`,
    ];
  if (records.issuedToken.get({ id }))
    return [`A token was issued and never presented (${which}).`, stripped];
  return [
    `They gave consent, and the client never fetched its token (${which}).`,
    "See that the client can reach /oauth/token, then connect again.",
  ];
}
