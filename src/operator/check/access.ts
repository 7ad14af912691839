// The questions that access depends on. No sweep asks them, so only asking shows that one has broken.
import { subjectMapper } from "../../auth/sign-in/subject-mapping.ts";
import type { AccessCheck } from "../../feed/access/check.ts";
import { type Member, tellsApart } from "../../feed/access/holder.ts";
import { SECOND } from "../../runtime/clock.ts";
import { type EventKind, scopeEntries } from "../../source/catalog.ts";
import type { Guarded, Subject } from "../../source/contract.ts";
import { parameterNames } from "../../source/sql/parse.ts";
import type { Store } from "../../store/store.ts";
import { type Finding, hint, ok } from "../finding.ts";
import { select } from "../query.ts";
import { notAMember } from "../remedies.ts";
import { type CheckRun, type Database, NOBODY, probe } from "./probe.ts";

/** A monitor gives a scrape ten seconds, and a host that hangs must not cost it the other figures. */
const PATIENCE_MS = 4 * SECOND;
const WAITS = "Until it answers, whatever depends on it waits.";

type Parts = Pick<CheckRun, "source" | "catalog" | "access" | "sql">;

/** The names of the scopes that an event or a tool needs. */
export function scopesOf({ scope, addressee }: Guarded & Pick<Partial<EventKind>, "addressee">): string[] {
  return [...scopeEntries(scope).map(([name]) => name), ...(addressee ? [addressee.scope] : [])];
}

/** Runs the queries of these scopes. Only a failure means anything. */
export function tryScopes(check: AccessCheck, subject: Subject, scopes: string[]): Promise<string[]> {
  return check.keepHeld(subject, scopes, (scope) => [[scope, NOBODY]]);
}

/** Each question by its key in the config. */
function questionsOf({ source, catalog, sql }: Parts, check: AccessCheck, subject: string) {
  const questions = new Map<string, () => Promise<unknown>>();
  const used = [...catalog.events.values(), ...catalog.tools.values()].flatMap(scopesOf);
  if (source.isMember) questions.set("member", () => check.member(subject));
  for (const scope of [...used, ...Object.keys(sql?.config.scopes ?? {})])
    questions.set(`scopes.${scope}`, () => tryScopes(check, subject, [scope]));
  for (const list of ["events", "tools"] as const)
    for (const [name, guarded] of catalog[list])
      if (guarded.offeredIf)
        questions.set(`${list}.${name}.offeredIf`, () => check.isOffered(subject, guarded));
  return questions;
}

async function answer(parts: Parts, step: string, ask: () => Promise<unknown>, patienceMs?: number) {
  const asked = await probe(parts, { step, remedy: WAITS, patienceMs }, ask);
  return asked.failed ?? ok(step, `Answered in ${asked.took}.`);
}

/** For a running server: asks all at once, about the person who was last active. Each step is a config key. */
export async function checkAccessQuickly(parts: Parts & { store: Store }): Promise<Finding[]> {
  const [lastActive] = select(parts.store, (db) =>
    db
      .selectFrom("connections")
      .select("subject")
      .where("role", "=", "subject")
      .where("revokedAt", "is", null)
      .orderBy("lastUsedAt", "desc")
      .limit(1),
  );
  const subject = lastActive?.subject ?? NOBODY;
  const check = parts.access.newCheck();
  const findings = Array.from(questionsOf(parts, check, subject), ([step, ask]) => {
    // Any query takes any subject, but a source written in code expects to be asked about members only.
    const askIfMember = async () => ("query" in parts.source || (await check.member(subject))) && ask();
    return answer(parts, step, askIfMember, PATIENCE_MS);
  });
  return Promise.all(findings);
}

export async function checkAccess(run: CheckRun): Promise<Finding[]> {
  const { access, source, settings, subject, sql } = run;
  const check = access.newCheck();
  const questions = questionsOf(run, check, subject ?? NOBODY);
  for (const key of ["openid", "outside"] as const) {
    const mapping = settings.auth[key];
    const claims = { email_verified: true, [mapping?.claim ?? ""]: NOBODY };
    if (mapping?.subjectQuery)
      questions.set(`auth.${key}.subjectQuery`, async () =>
        subjectMapper(`auth.${key}`, mapping, source, access.ask)(claims),
      );
  }

  const findings: Finding[] = [];
  for (const [step, ask] of questions) {
    const finding = await answer(run, step, ask);
    // Wakeline asks a module about members only, so it need not cope with a made-up one.
    const isExcused = finding.status === "problem" && !sql && subject === undefined && step !== "member";
    const retry = "The subject was made up. Try a real one with --subject.";
    findings.push(isExcused ? hint(step, finding.text, retry) : finding);
  }
  if (sql) findings.push(...impersonalScopes(sql));

  const member = await check.member(subject ?? NOBODY).catch(() => null);
  findings.push(...memberFindings(run, member));
  if (source.isMember && member !== null) findings.push(await sinceFinding(sql, member));
  return findings;
}

function* impersonalScopes({ config, host }: Database): Iterable<Finding> {
  const remedy = 'Narrow it to the person, as in "WHERE user_id = :subject", unless that is what you mean.';
  for (const [name, query] of Object.entries(config.scopes))
    if (!parameterNames(host.parse(query)).includes("subject"))
      yield hint(`scopes.${name}`, "It never uses :subject, so every member holds the same ids.", remedy);
}

/** `member` is null if the question failed. */
function* memberFindings(
  { source, subject }: CheckRun,
  member: Member | undefined | null,
): Iterable<Finding> {
  if (source.api?.whoami.since) yield ok("member", "It is whoever whoami names.");
  else if (!source.isMember)
    yield hint("member", "There is none, so whoever has a key or a sign-in counts as a member.");
  else if (subject === undefined && member)
    yield hint("member", `It takes the made-up subject ${NOBODY} for a member.`, "Have it use the subject.");
  else if (subject !== undefined && member === undefined) yield notAMember(subject);
}

async function sinceFinding(sql: Database | undefined, member: Member | undefined): Promise<Finding> {
  if (member && tellsApart(member.since))
    return ok("since", `Their credentials are bound to ${member.since}.`);
  if (!member && sql?.config.member) {
    const columns = await sql.host.columns(sql.config.member, { subject: NOBODY }).catch((): string[] => []);
    if (columns.some((name) => name.toLowerCase() === "since"))
      return ok("since", "Credentials are bound to it.");
  }
  const text =
    `${member || sql ? "It is missing" : "Pass --subject to see whether isMember() gives one"}. Without it, an id that passes to ` +
    "someone else between two sweeps takes its keys along, and whoever leaves and returns stays suspended until you resume them.";
  const remedy = sql
    ? 'Have "member" return a column named since that tells two holders of one id apart, as in: SELECT created_at AS since FROM users …'
    : "Have isMember() return { since }, with a value that tells two holders of one id apart, such as the account's creation time.";
  return hint("since", text, remedy);
}
