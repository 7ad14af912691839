// Runs the checks of `wakeline check` inside the server, on the config that it runs, for the overview. They read the
// host, so only one run goes on at a time, and its result serves every reload until the next is due. A slow run
// is repeated less often. A page waits only a moment for a run, and then shows what has been found so far.
//
// Example: a tool's column is renamed, and ten admins reload. One run finds it in 80 ms, and all ten are told. The
// first reload after 30 more seconds starts the next run.
import { MINUTE, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import type { Store } from "../../store/store.ts";
import { checkAccessQuickly } from "../check/access.ts";
import { checkCatalog } from "../check/catalog.ts";
import { type CheckRun, failure } from "../check/probe.ts";
import { reasonOf, type Section } from "../finding.ts";

/** A little longer than the host is given for the access questions, with which a run begins. */
const PAGE_WAITS_MS = 4.5 * SECOND;
const REST = { leastMs: 30 * SECOND, mostMs: 10 * MINUTE, perMsTaken: 20 };
const BROKE_OFF = { step: "check", fails: "It broke off", remedy: 'Run "wakeline check".' };

export interface CheckResult {
  sections: Section[];
  /** When the last run ended. It is undefined until the first has. */
  checkedAt: number | undefined;
  /** Whether a newer run is still waiting for the host. */
  isRunning: boolean;
}

export class LiveCheck {
  /** `dueAt` is on the clock's `elapsed`. */
  #last: { sections: Section[]; checkedAt?: number; dueAt: number } = { sections: [], dueAt: -Infinity };
  #run: { sections: Section[]; waited: Promise<unknown> } | undefined;

  constructor(private readonly parts: CheckRun & { store: Store }) {}

  async result(): Promise<CheckResult> {
    if (this.parts.clock.elapsed() >= this.#last.dueAt) this.start();
    await this.#run?.waited;
    // What the last run found stands until this one has looked at the same thing.
    const all = [...this.#last.sections, ...(this.#run?.sections ?? [])];
    const sections = [...new Map(all.map((section) => [section.title, section])).values()];
    return { sections, checkedAt: this.#last.checkedAt, isRunning: this.#run !== undefined };
  }

  /** Begins a run, unless one is under way. */
  start(): void {
    const sections: Section[] = [];
    this.#run ??= { sections, waited: within(PAGE_WAITS_MS, this.#collect(sections)) };
  }

  async #collect(sections: Section[]): Promise<void> {
    const { clock } = this.parts;
    const began = clock.elapsed();
    try {
      const findings = await checkAccessQuickly(this.parts);
      sections.push({ title: "Access", findings });
      // A host that cannot even say who is a member is not given more to do.
      if (!findings.some(({ step, status }) => step === "member" && status === "problem"))
        for await (const section of checkCatalog(this.parts, { isServing: true })) sections.push(section);
    } catch (error) {
      sections.push({ title: "The check", findings: [failure(BROKE_OFF, reasonOf(error))] });
    }
    const restMs = Math.min(Math.max(REST.perMsTaken * (clock.elapsed() - began), REST.leastMs), REST.mostMs);
    this.#last = { sections, checkedAt: clock.now(), dueAt: clock.elapsed() + restMs };
    this.#run = undefined;
  }
}
