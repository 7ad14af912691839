// The writes that wait for a person, at the top of /connections. Only their signed-in browser can decide.
import { type Approval, type Approvals, argumentsInWords } from "../../auth/approvals.ts";
import type { Connection } from "../../auth/connections.ts";
import { mayCall } from "../../feed/caller.ts";
import { counted } from "../../operator/finding.ts";
import { SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import type { ApprovedCalls } from "../../tools/approved-calls.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { card, notice } from "../page/layout.ts";
import { PATHS } from "../page/paths.ts";
import { Problem } from "../page/problem.ts";
import { distinctName, itemLink, RESULTS } from "./connection-card.ts";
import type { PageVisit } from "./page-visit.ts";
import type { SignedInVisit } from "./people.ts";
import { askToSignIn, type SignInParts } from "./sign-in-page.ts";

/** How long the page waits for an approved call, to say how it went. */
const PATIENCE_MS = 5 * SECOND;

type Parts = SignInParts & { approvals: Approvals; approvedCalls: ApprovedCalls };

/** `own` are all of the person's connections. */
export function approvalsSection(approvals: Approvals, visit: PageVisit, own: Connection[]): Content {
  const waiting = waitingOf(approvals, own);
  const through = String(Math.max(...waiting.map(({ callId }) => callId)));
  const declineAll = html`<button class="danger" name="decision" value="decline all">Decline all ${waiting.length}</button>`;
  return [
    decisionNotice(findCall(approvals, visit, own), Number(visit.fields.get("declined"))),
    waiting.length > 0 &&
      html`<div class="row"><h2>Waiting for your approval</h2>${waiting.length > 1 && visit.form(PATHS.decide, { through }, declineAll)}</div>`,
    waiting.map((approval) => approvalCard(visit, approval, distinctName(approval.connectionId, own))),
  ];
}

export async function decide(parts: Parts, visit: SignedInVisit): Promise<Response> {
  const { people, approvals, approvedCalls } = parts;
  if (!people.isStillSignedIn(visit)) return askToSignIn(parts, visit, "notSaved");
  const own = people.connectionsOf(visit.person);
  const decision = visit.fields.get("decision");
  if (decision === "decline all") {
    const shown = waitingOf(approvals, own).filter(
      ({ callId }) => callId <= Number(visit.fields.get("through")),
    );
    return visit.goTo(PATHS.connections, { declined: String(approvals.decline(shown)) });
  }

  const approval = findCall(approvals, visit, own);
  if (!approval) throw new Problem(404, "You have no such change", "Go back and reload the list.");
  if (decision === "decline") approvals.decline([approval]);
  if (decision === "approve") {
    approvals.approve(approval.id);
    await within(PATIENCE_MS, approvedCalls.sendDue(approval.connectionId));
  }
  return visit.goTo(PATHS.connections, { call: approval.id });
}

function waitingOf(approvals: Approvals, own: Connection[]): Approval[] {
  return own.flatMap((one) => approvals.waiting(one.id).filter(({ tool }) => mayCall(one, tool, true)));
}

/** The call that a visit names, if it is of one of these connections. */
function findCall(approvals: Approvals, visit: PageVisit, own: Connection[]): Approval | undefined {
  const approval = approvals.find(visit.fields.get("call") ?? "");
  return own.some(({ id }) => id === approval?.connectionId) ? approval : undefined;
}

function approvalCard(visit: PageVisit, approval: Approval, asker: string): Html {
  const { id, title, why, turn, calledAt, expiresAt, approvedAt, reason } = approval;
  const loop = `A loop was stopped. Assistants have answered each other ${counted(turn - 1, "time")} in a row, with no person in between. They go on once a person acts there.`;
  const fields = argumentsInWords(approval).map(
    ([name, text]) => html`<div><dt class="muted">${name}</dt><dd dir="auto">${text}</dd></div>`,
  );
  const buttons = html`<div class="actions">
    ${approvedAt === null && html`<button class="primary" name="decision" value="approve">Approve</button>`}
    <button name="decision" value="decline">Decline</button></div>`;
  return card(html`<div>
      <h3><bdi>${asker}</bdi> asks to: <bdi>${title}</bdi></h3>
      <p>${itemLink(approval)}</p>
      <p class="muted">Asked ${visit.when(calledAt)} · expires ${visit.when(expiresAt)}</p>
    </div>
    ${why === "turns" && notice("warn", loop)}
    ${approvedAt !== null && notice("warn", `You have approved this, and it is tried until it goes through. ${reason ?? ""}`)}
    <dl class="stack tight">${fields}</dl>
    ${visit.form(PATHS.decide, { call: id }, buttons)}`);
}

/** Gives the call's present outcome, since the page can be reloaded much later. */
function decisionNotice(approval: Approval | undefined, declined: number): Content {
  if (Number.isInteger(declined) && declined > 0)
    return notice("good", `Declined ${counted(declined, "change")}.`);
  if (!approval) return undefined;
  const { title, outcome, reason } = approval;
  const [tone, result] = RESULTS[outcome];
  return notice(tone, html`${result}: <bdi>${title}</bdi>. ${itemLink(approval)} <bdi>${reason}</bdi>`);
}
