// Whether a person can reach the server at all, and whether the app can be asked as them.
import type { Connection } from "../../auth/connections.ts";
import { belongsTo, type Member, SOMEBODY } from "../../feed/access/holder.ts";
import { NotLinked } from "../../feed/refusal.ts";
import { probe } from "../check/probe.ts";
import { counted, type Finding, hint, ok, problem, reasonOf, when } from "../finding.ts";
import { API_URL, notAMember } from "../remedies.ts";
import { HOST_DOWN, type Inquiry, type Person } from "./evidence.ts";

type Examined = Person & { findings: Finding[] };

const API_DOWN = {
  ...HOST_DOWN,
  fails: "The app's API does not answer",
  remedy: "See to the app. Events wait meanwhile.",
  address: API_URL,
};

/** `all` are their connections, live and ended. */
export async function examinePerson(inquiry: Inquiry, all: Connection[]): Promise<Examined> {
  const { connections, host, api, subject, now } = inquiry;
  if (subject === null) return examineConnections(inquiry, all, SOMEBODY);
  const offboardedAt = connections.offboardedAt(subject);
  if (offboardedAt !== null && all.every((one) => one.revokedAt !== null && one.createdAt <= offboardedAt)) {
    const text = `They were offboarded ${when(offboardedAt, now)}.`;
    return { usable: [], findings: [problem("connection", text, "Nothing is to be mended.")] };
  }
  const member = await host.ask(async (check) => (await check.member(subject)) ?? false);
  if (member === false) return { usable: [], findings: [notAMember(subject)] };
  const { usable, findings } = examineConnections(inquiry, all, member ?? SOMEBODY);
  if (!member) return { usable, findings };
  const known = ok("member", `The host knows them${member.name ? ` as ${member.name}` : ""}.`);
  const account = api && (await accountFinding(inquiry, subject, member));
  return { member, usable, account, findings: [known, ...findings] };
}

function examineConnections(inquiry: Inquiry, all: Connection[], member: Member): Examined {
  const standing = all.filter(({ revokedAt }) => revokedAt === null);
  const live = standing.filter((connection) => belongsTo(connection, member));
  const usable = live.filter(({ lastUsedAt }) => lastUsedAt !== null);
  const findings: Finding[] = [];
  if (standing.length === 0) findings.push(noConnection(inquiry, all));
  if (live.length < standing.length) {
    const text = `${counted(standing.length - live.length, "connection")} cannot be used: the person it was made for left, or had this id earlier.`;
    const remedy = `Have them connect again. Only if it is the same person, "wakeline resume --subject ${inquiry.subject}" revives what they had.`;
    findings.push((live.length > 0 ? hint : problem)("suspended", text, remedy));
  }
  const usedAt = Math.max(0, ...usable.map(({ lastUsedAt }) => lastUsedAt ?? 0));
  const use = usedAt ? `, last used ${when(usedAt, inquiry.now)}` : "";
  if (live.length > 0) findings.push(ok("connection", `${counted(live.length, "live connection")}${use}.`));
  const unused = live.findLast(({ lastUsedAt }) => lastUsedAt === null);
  if (unused) findings.push((usable.length > 0 ? hint : problem)("token", ...neverUsed(inquiry, unused)));
  return { usable, findings };
}

function noConnection({ settings, subject, now }: Inquiry, ended: Connection[]): Finding {
  const endedAt = Math.max(0, ...ended.map(({ revokedAt }) => revokedAt ?? 0));
  const text = endedAt ? `The last connection was ended ${when(endedAt, now)}.` : "There is no connection.";
  const connect = `Have them add ${settings.publicUrl}${settings.mcpPath} to their client and sign in, or make a key with "wakeline keys create --subject".`;
  return problem("connection", text, subject === null ? '"wakeline keys list" shows the keys.' : connect);
}

function neverUsed({ store, now }: Inquiry, connection: Connection): [text: string, remedy: string] {
  const { id, kind, label, createdAt } = connection;
  const which = `(${label ? `"${label}", ` : ""}${id}, made ${when(createdAt, now)})`;
  const stripped = 'A proxy may be stripping the Authorization header: "wakeline check" tests that.';
  const asBearer = `The client must send it as "Authorization: Bearer KEY". ${stripped}`;
  if (kind !== "grant") return [`A key was made and never presented ${which}.`, asBearer];
  const issued = store.table("oauthTokens").all({ connectionId: id });
  if (issued.some((token) => token.kind !== "AuthorizationCode"))
    return [`A token was issued and never presented ${which}.`, stripped];
  const remedy = "See that the client can reach /oauth/token, then connect again.";
  return [`They gave consent, and the client never fetched its token ${which}.`, remedy];
}

async function accountFinding(inquiry: Inquiry, subject: string, member: Member): Promise<Finding> {
  const { value, failed } = await probe(inquiry, API_DOWN, () =>
    tryLogin(inquiry, subject, member).catch((error) =>
      error instanceof NotLinked ? notLinked(inquiry, subject, error) : Promise.reject(error),
    ),
  );
  return failed ?? value;
}

/** Unlike the server's own `whoami`, this stores nothing, and does not try a token that is known to be dead. */
async function tryLogin({ accounts, api }: Inquiry, subject: string, member: Member): Promise<Finding> {
  const known = accounts.problemOf(subject, member);
  if (known) throw known;
  const whoami = await api?.whoami(await accounts.storedLogin(subject, member));
  if (typeof whoami === "object" && whoami.subject === subject)
    return ok("account", "The app accepts their login.");
  if (whoami === "nameless" || !api?.needsToken) throw new Error("whoami does not name them");
  throw new NotLinked("refused", "");
}

function notLinked({ accounts, settings }: Inquiry, subject: string, error: NotLinked): Finding {
  const link = `Have them link a token at ${settings.publicUrl}/connections, or use "wakeline accounts link".`;
  const own = accounts.find(subject);
  const all = accounts.list().filter(({ suspendedAt }) => suspendedAt === null);
  // A firewall that answers in JSON cannot be told from an app that refuses each token.
  if (own && all.length > 1 && all.every(({ state }) => state === "refused"))
    return problem(
      "account",
      `All ${all.length} linked tokens are refused, by the app or by something in front of it.`,
      `Look for a firewall first: the tokens are tried again, and events wait. Otherwise: ${link}`,
    );
  const fault = accounts.faults().find(({ state }) => state === own?.state);
  const { text = `${reasonOf(error)}.`, remedy = link } = fault ?? {};
  return problem("account", text, `${remedy} What waits is then sent.`);
}
