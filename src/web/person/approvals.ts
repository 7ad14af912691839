import { type Approval, argumentsInWords } from "../../auth/approvals.ts";
import type { Core } from "../../core.ts";
import { mayCall } from "../../feed/caller.ts";
import { counted } from "../../operator/finding.ts";
import { SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { card, notice, relativeTime } from "../page/layout.ts";
import { CONNECTIONS_PATH } from "../page/paths.ts";
import { Problem } from "../page/problem.ts";
import type { Visit } from "../page/visit.ts";
import { distinctName, itemLink, RESULTS } from "./connection-card.ts";
import type { People, SignedInPerson } from "./people.ts";
import type { SignInPage } from "./sign-in-page.ts";

export const DECIDE_PATH = `${CONNECTIONS_PATH}/decide`;

/** How long the page waits for an approved call, to say how it went. */
const PATIENCE_MS = 5 * SECOND;

interface Parts {
  core: Pick<Core, "approvals" | "approvedCalls" | "clock">;
  people: People;
  signIn: SignInPage;
}

/** The writes that wait for a person, at the top of /connections. Only their signed-in browser can decide. */
export class ApprovalsSection {
  constructor(private readonly parts: Parts) {}

  render(visit: Visit, person: SignedInPerson): Content {
    const waiting = this.#waitingFor(person);
    const through = String(Math.max(...waiting.map(({ callId }) => callId)));
    const declineAll = html`<button class="danger" name="decision" value="decline all">Decline all ${waiting.length}</button>`;
    return [
      this.#news(person, visit.query),
      waiting.length > 0 &&
        html`<div class="row"><h2>Waiting for your approval</h2>${waiting.length > 1 && visit.form(DECIDE_PATH, { through }, declineAll)}</div>`,
      waiting.map((approval) => this.#card(visit, person, approval)),
    ];
  }

  async decide(visit: Visit): Promise<Response> {
    const { core, people, signIn } = this.parts;
    const form = await visit.readForm();
    const person = await people.at(visit);
    if (!person || !people.isStillSignedIn(visit, person))
      return signIn.ask(visit, CONNECTIONS_PATH, "notSaved");
    const decision = form.get("decision");
    if (decision === "decline all") {
      const shown = this.#waitingFor(person).filter(({ callId }) => callId <= Number(form.get("through")));
      return visit.goTo(CONNECTIONS_PATH, { declined: String(core.approvals.decline(shown)) });
    }

    const approval = this.#find(person, form.get("call"));
    if (!approval) throw new Problem(404, "You have no such change", "Go back and reload the list.");
    if (decision === "decline") core.approvals.decline([approval]);
    if (decision === "approve") {
      core.approvals.approve(approval.id);
      await within(PATIENCE_MS, core.approvedCalls.sendDue(approval.connectionId));
    }
    return visit.goTo(CONNECTIONS_PATH, { call: approval.id });
  }

  #waitingFor(person: SignedInPerson): Approval[] {
    const { core, people } = this.parts;
    return people
      .connectionsOf(person)
      .flatMap((connection) =>
        core.approvals.waiting(connection.id).filter(({ tool }) => mayCall(connection, tool, true)),
      );
  }

  #find(person: SignedInPerson, id: string | null): Approval | undefined {
    const { core, people } = this.parts;
    const approval = core.approvals.find(id ?? "");
    return people.connectionsOf(person).some(({ id }) => id === approval?.connectionId)
      ? approval
      : undefined;
  }

  #card(visit: Visit, person: SignedInPerson, approval: Approval): Html {
    const { core, people } = this.parts;
    const { id, connectionId, title, why, turn, calledAt, expiresAt, approvedAt, reason } = approval;
    const when = (at: number): Html => relativeTime(at, core.clock.now());
    const loop = `A loop was stopped. Assistants have answered each other ${counted(turn - 1, "time")} in a row, with no person in between. They go on once a person acts there.`;
    const fields = argumentsInWords(approval).map(
      ([name, text]) => html`<div><dt class="muted">${name}</dt><dd dir="auto">${text}</dd></div>`,
    );
    const buttons = html`<div class="actions">
      ${approvedAt === null && html`<button class="primary" name="decision" value="approve">Approve</button>`}
      <button name="decision" value="decline">Decline</button></div>`;
    return card(html`<div>
        <h3><bdi>${distinctName(connectionId, people.connectionsOf(person))}</bdi> asks to: <bdi>${title}</bdi></h3>
        <p>${itemLink(approval)}</p>
        <p class="muted">Asked ${when(calledAt)} · expires ${when(expiresAt)}</p>
      </div>
      ${why === "turns" && notice("warn", loop)}
      ${approvedAt !== null && notice("warn", `You have approved this, and it is tried until it goes through. ${reason ?? ""}`)}
      <dl class="stack tight">${fields}</dl>
      ${visit.form(DECIDE_PATH, { call: id }, buttons)}`);
  }

  /** Gives the call's present outcome, since the page can be reloaded much later. */
  #news(person: SignedInPerson, query: URLSearchParams): Content {
    const declined = Number(query.get("declined"));
    if (Number.isInteger(declined) && declined > 0)
      return notice("good", `Declined ${counted(declined, "change")}.`);
    const approval = this.#find(person, query.get("call"));
    if (!approval) return undefined;
    const { title, outcome, reason } = approval;
    const [tone, result] = RESULTS[outcome];
    return notice(tone, html`${result}: <bdi>${title}</bdi>. ${itemLink(approval)} <bdi>${reason}</bdi>`);
  }
}
