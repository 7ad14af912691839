import { setImmediate as nextTurn } from "node:timers/promises";
import { type Connection, callerOf } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import type { Caller } from "../../feed/caller.ts";
import type { Member } from "../../feed/inquiry.ts";
import { belongsTo } from "../../feed/members.ts";
import { NotLinked, Unanswered } from "../../feed/refusal.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { EventKind } from "../../source/catalog.ts";
import {
  counted,
  type Finding,
  hint,
  ok,
  problem,
  problemsIn,
  reasonOf,
  type Section,
  when,
} from "../finding.ts";
import { deliveryLinks, pollingLinks } from "./delivery.ts";
import { type Evidence, gatherEvidence } from "./evidence.ts";
import { floodLinks, offerLinks, subscriptionLinks, sweepLink } from "./watching.ts";

export interface Diagnosis {
  subject: string;
  sections: Section[];
  /** The first broken link, if there is one. */
  broken: Finding | null;
  /** That they have no webhook, which is a fault only if their client does not poll or stream. */
  suspect: Finding | null;
}

/** Walks the chain from a person to their receiver, and stops where nothing further could be learned. */
export async function why(
  core: Core,
  { subject, event }: { subject: string; event?: string },
  isServing: boolean,
): Promise<Diagnosis> {
  const { events } = core.catalog;
  const named = event === undefined ? undefined : events.get(event);
  if (event !== undefined && !named)
    throw new UsageError(
      `There is no event named "${event}". The events are: ${[...events.keys()].join(", ")}`,
    );

  const evidence = gatherEvidence(core, subject);
  const sections: Section[] = [];
  const begin = (title: string): Finding[] => {
    const findings: Finding[] = [];
    sections.push({ title, findings });
    return findings;
  };
  try {
    const callers = await walkPerson(evidence, isServing, begin(`Subject ${subject}`));
    if (callers.length > 0) {
      for (const kind of named ? [named] : await eventsOfInterest(evidence, callers))
        await walkEvent(evidence, kind, callers, begin);
    }
  } catch (error) {
    if (!(error instanceof Unanswered)) throw error;
    const remedy = 'Deliveries wait, and nothing is lost. Run "wakeline check" to see which query fails.';
    // A missing token has been named already.
    if (!(error instanceof NotLinked))
      sections
        .at(-1)
        ?.findings.push(problem("host", `The host cannot say who may see what: ${reasonOf(error)}`, remedy));
  }
  const problems = problemsIn(sections);
  // That one event type has been quiet must not hide a fault in another.
  return {
    subject,
    sections,
    broken: problems.find(({ step }) => step !== "recorded") ?? problems[0] ?? null,
    suspect:
      sections
        .flatMap(({ findings }) => findings)
        .find(({ step, status }) => step === "subscribed" && status === "hint") ?? null,
  };
}

/** The diagnosis in one line. */
export function verdictOf({ broken, suspect }: Diagnosis): Finding {
  if (broken) return { ...broken, text: `First broken link: ${broken.step}. ${broken.text}` };
  if (suspect)
    return { ...suspect, text: "No link is broken for a poll or a stream, but they have no webhook." };
  return ok("all", "No link is broken.");
}

/** Returns the connections that could be receiving something. */
async function walkPerson(evidence: Evidence, isServing: boolean, findings: Finding[]): Promise<Caller[]> {
  const { core, subject, inquiry, now } = evidence;
  const { dataDir, publicUrl, mcpPath } = core.settings;
  findings.push(
    isServing
      ? ok("server", "The server is running.")
      : problem(
          "server",
          `The server is not running on ${dataDir}.`,
          'Start it with "wakeline serve". If it does run, pass the --config and --data-dir that it uses.',
        ),
  );

  const member = await core.members.find(subject, inquiry);
  if (!member) {
    const remedy =
      'A subject is the host\'s own user id, exactly as "member" takes it. Check the id, and that the account is active.';
    findings.push(problem("member", `The host says that "${subject}" is not a member.`, remedy));
    return [];
  }
  findings.push(ok("member", "The host says that this is a member."));

  const all = core.connections.ofSubject(subject);
  const standing = all.filter(({ revokedAt }) => revokedAt === null);
  const live = standing.filter((connection) => belongsTo(connection, member));
  if (live.length < standing.length) {
    const text = `${counted(standing.length - live.length, "connection")} cannot be used: the person it was made for left, or had this id earlier.`;
    const remedy =
      'Have them connect again. If it is the same person, "wakeline resume --subject ID" revives what they had.';
    findings.push((live.length > 0 ? hint : problem)("suspended", text, remedy));
    if (live.length === 0) return [];
  }
  if (live.length === 0) {
    const endedAt = all.reduce((last, { revokedAt }) => Math.max(last, revokedAt ?? 0), 0);
    const text = endedAt
      ? `Their last connection was ended ${when(endedAt, now)}.`
      : "They have no connection.";
    const remedy = `Have them add ${publicUrl}${mcpPath} to their client and sign in, or make a key with "wakeline keys create --subject".`;
    findings.push(problem("connection", text, remedy));
    return [];
  }
  findings.push(ok("connection", `They have ${counted(live.length, "live connection")}.`));

  if (core.api?.needsToken) findings.push(await accountLink(evidence, member));

  const used = live.filter(({ lastUsedAt }) => lastUsedAt !== null);
  const usedAt = used.reduce((last, { lastUsedAt }) => Math.max(last, lastUsedAt ?? 0), 0);
  const unused = live.findLast(({ lastUsedAt }) => lastUsedAt === null);
  if (used.length > 0) findings.push(ok("token", `A credential was last presented ${when(usedAt, now)}.`));
  if (unused) findings.push((used.length > 0 ? hint : problem)("token", ...neverUsed(evidence, unused)));
  return used.flatMap((connection) => callerOf(connection) ?? []);
}

/** Whether the app can be asked as this person. */
async function accountLink({ core, subject }: Evidence, member: Member): Promise<Finding> {
  const { accounts, catalog, settings } = core;
  try {
    await accounts.verify(await accounts.loginOf(subject, member));
    return ok("account", "The app accepts their linked token.");
  } catch (error) {
    if (!(error instanceof NotLinked)) throw error;
    const isUnreadable = accounts.find(subject)?.state === "unreadable";
    const text = isUnreadable ? "Their token was encrypted with another key than this one" : reasonOf(error);
    const remedy = `${isUnreadable ? "Put wakeline.key or WAKELINE_TOKEN_KEY back, or have" : "Have"} them link a token at ${settings.publicUrl}/connections, or use "wakeline accounts link". What waits is then sent.`;
    const holdsEvents = [...catalog.events.values()].some(({ confirmedBy }) => confirmedBy);
    return (holdsEvents ? problem : hint)("account", `${text}.`, remedy);
  }
}

function neverUsed(
  { wasIssuedToken, now }: Evidence,
  { id, kind, label, createdAt }: Connection,
): [string, string] {
  const which = `${label ? `"${label}", ` : ""}${id}, made ${when(createdAt, now)}`;
  const stripped = 'A proxy may be stripping the Authorization header: "wakeline check" tests that.';
  if (kind !== "grant")
    return [
      `A key was made and never presented (${which}).`,
      `The client must send it as "Authorization: Bearer KEY". ${stripped}`,
    ];
  if (wasIssuedToken(id)) return [`A token was issued and never presented (${which}).`, stripped];
  return [
    `They gave consent, and the client never fetched its token (${which}).`,
    "See that the client can reach /oauth/token, then connect again.",
  ];
}

/** The events that the person has tried to watch; failing that, those that they could; failing that, all. */
async function eventsOfInterest(evidence: Evidence, callers: Caller[]): Promise<EventKind[]> {
  const { core, inquiry, subscriptions, failedVerifications } = evidence;
  const all = [...core.catalog.events.values()];
  const wanted = [
    ...subscriptions.filter(({ endReason }) => endReason !== "unsubscribed"),
    ...failedVerifications,
  ];
  const tried = all.filter((kind) => wanted.some(({ name }) => name === kind.name));
  if (tried.length > 0) return tried;
  const standings = await Promise.all(
    all.map((kind) => Promise.all(callers.map((caller) => core.feed.standing(inquiry, caller, kind)))),
  );
  const offered = all.filter((_, index) => standings[index]?.includes("good"));
  return offered.length > 0 ? offered : all;
}

async function walkEvent(
  evidence: Evidence,
  kind: EventKind,
  connected: Caller[],
  begin: (title: string) => Finding[],
): Promise<void> {
  const findings = begin(kind.name);
  const callers = await offerLinks(evidence, kind, connected, findings);
  const [first] = callers;
  if (!first) return;
  const live = subscriptionLinks(evidence, kind, callers, findings);
  findings.push(...sweepLink(evidence, kind), ...floodLinks(evidence, kind));

  const recent = evidence.recentEvents(kind.name);
  if (live.length === 0) findings.push(...(await pollingLinks(evidence, kind, first, recent)));
  for (const { subscription, caller } of live) {
    await nextTurn();
    const own = begin(`${kind.name} to ${new URL(subscription.url).origin} (${subscription.id})`);
    for await (const finding of deliveryLinks(evidence, subscription, caller, recent)) own.push(finding);
  }
}
