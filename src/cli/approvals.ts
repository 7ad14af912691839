import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { type Approval, type Approvals, argumentsInWords } from "../auth/approvals.ts";
import type { Core } from "../core.ts";
import { counted, when } from "../operator/finding.ts";
import { isoTime, SECOND } from "../runtime/clock.ts";
import { UsageError } from "../runtime/errors.ts";
import { isServing } from "../store/lock.ts";
import { onStore } from "./common/options.ts";
import { advise, inert, paint, print, printJson } from "./common/output.ts";

/** How long `approve` waits for the server to send the call. */
const PATIENCE_MS = 15 * SECOND;

const OUTCOMES: Partial<Record<Approval["outcome"], string>> = {
  ok: "done",
  sending: "it is being sent",
  waiting: "the server keeps trying",
  unknown: "its outcome is unknown",
};

type Parts = Pick<Core, "approvals" | "connections" | "settings">;
type Options = { subject?: string; json?: true; all?: true };

export const approvalsCommand: Command = new Command("approvals").description(
  "list, approve and decline the writes that wait for a person",
);
onStore(approvalsCommand.command("list", { isDefault: true }), listAll)
  .description("show the writes that wait, with their full text")
  .option("--subject <id>", "only this person's")
  .option("--json", "print JSON");
onStore(approvalsCommand.command("approve"), approveOne)
  .description("have the server make one write, as its person")
  .argument("<id>", 'an id from "approvals list"');
onStore(approvalsCommand.command("decline"), declineSome)
  .description("drop one write, or all")
  .argument("[id]", 'an id from "approvals list"')
  .option("--all", "all that wait")
  .option("--subject <id>", "with --all: only this person's");

function waitingOf(approvals: Approvals, { subject }: Options): Approval[] {
  return approvals.waiting().filter((one) => subject === undefined || one.subject === subject);
}

function listAll({ approvals, connections }: Parts, options: Options): void {
  const waiting = waitingOf(approvals, options);
  const labelOf = ({ connectionId }: Approval): string | null =>
    connections.find(connectionId)?.label ?? null;
  if (options.json) {
    const describe = (one: Approval): object => {
      const { id, subject, connectionId, tool, item, link, why, turn } = one;
      const call = { id, subject, connectionId, label: labelOf(one), tool, item, link, why, turn };
      const times = { calledAt: isoTime(one.calledAt), expiresAt: isoTime(one.expiresAt) };
      return { ...call, ...times, isApproved: one.approvedAt !== null, arguments: JSON.parse(one.arguments) };
    };
    return void printJson(waiting.map(describe));
  }
  if (waiting.length === 0) advise("Nothing waits for approval.");
  for (const one of waiting) {
    const lines = [
      `${labelOf(one) ?? one.connectionId}, as subject ${one.subject}, ${when(one.calledAt, Date.now())}`,
      [one.item, one.link].filter(Boolean).join("  "),
      one.why === "turns" && `A loop was stopped: this is turn ${one.turn} between agents.`,
      one.approvedAt !== null && `Approved, and not yet through. ${one.reason ?? ""}`,
      // Each line of the agent's text gets a bar in front, so that it cannot pass for one of ours.
      ...argumentsInWords(one).flatMap(([name, text]) => [
        `${name}:`,
        ...text.split(/\r?\n/).map((line) => `| ${line}`),
      ]),
    ];
    print(paint("bold", `${one.id}  ${inert(one.title)}`));
    for (const line of lines) if (line) print(`  ${inert(line.replaceAll("\t", "    "))}`);
    print();
  }
}

function waitingCall(approvals: Approvals, id: string): Approval {
  const approval = approvals.find(id);
  if (!approval) throw new UsageError('There is no such call. "wakeline approvals list" shows their ids.');
  if (approval.outcome !== "waiting")
    throw new UsageError(`${id} no longer waits: ${outcomeInWords(approval)}`);
  return approval;
}

async function approveOne({ approvals, settings }: Parts, id: string): Promise<void> {
  let approval = waitingCall(approvals, id);
  approvals.approve(id);
  if (!isServing(settings.dataDir)) return advise(`Approved ${id}. It is sent when the server starts.`);

  const isUnderway = ({ outcome, reason }: Approval): boolean =>
    outcome === "sending" || (outcome === "waiting" && reason === null);
  const giveUpAt = performance.now() + PATIENCE_MS;
  do {
    await sleep(100);
    approval = approvals.find(id) as Approval;
  } while (isUnderway(approval) && performance.now() < giveUpAt);
  const outcome = `Approved ${id}: ${outcomeInWords(approval)}`;
  if (!["ok", "waiting", "sending"].includes(approval.outcome)) throw new UsageError(outcome);
  advise(outcome);
}

function declineSome({ approvals }: Parts, id: string | undefined, options: Options): void {
  if ((id === undefined) === (options.all === undefined)) throw new UsageError("Pass either an id or --all.");
  const calls = id === undefined ? waitingOf(approvals, options) : [waitingCall(approvals, id)];
  advise(`Declined ${counted(approvals.decline(calls), "call")}.`);
}

function outcomeInWords({ outcome, reason }: Approval): string {
  return inert(`${OUTCOMES[outcome] ?? outcome}. ${reason ?? ""}`).trim();
}
