import type { Connection } from "../../auth/connections.ts";
import type { Member } from "../../feed/access/check.ts";
import { belongsTo } from "../../feed/access/members.ts";
import { NotLinked } from "../../feed/refusal.ts";
import type { EventKind } from "../../source/catalog.ts";
import { counted, type Finding, hint, ok, problem, reasonOf, when } from "../finding.ts";
import type { Evidence } from "./evidence.ts";

/** Whether they can reach the server at all. `usable` are the connections that could be receiving something. */
export async function personFindings(
  evidence: Evidence,
): Promise<{ findings: Finding[]; usable: Connection[] }> {
  const { core, subject, connections, now } = evidence;
  const findings: Finding[] = [];
  const stop = (finding: Finding) => ({ findings: [...findings, finding], usable: [] });

  if (subject !== null) {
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
  if (!core.api?.needsToken || subject === null || !member) return [];
  const finding = await evidence.ask(() => accountFinding(evidence, subject, member));
  if (!finding) return [];
  const isNeeded = finding.status === "ok" || kinds.some(({ confirmedBy }) => confirmedBy);
  return [isNeeded ? finding : { ...finding, status: "hint" }];
}

async function accountFinding(evidence: Evidence, subject: string, member: Member): Promise<Finding> {
  const { accounts, settings } = evidence.core;
  try {
    await evidence.login(subject, member);
    return ok("account", "The app accepts their linked token.");
  } catch (error) {
    if (!(error instanceof NotLinked)) throw error;
    const fault = accounts.faults().find(({ state }) => state === accounts.find(subject)?.state);
    if (fault) return problem("account", fault.text, `${fault.remedy} What waits is then sent.`);
    const remedy = `Have them link a token at ${settings.publicUrl}/connections, or use "wakeline accounts link". What waits is then sent.`;
    return problem("account", `${reasonOf(error)}.`, remedy);
  }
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
