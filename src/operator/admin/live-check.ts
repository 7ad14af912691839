// Runs the checks of `wakeline check` inside the server, on the config that it runs, for the overview. They read the
// host, so only one run goes on at a time, and its result serves every reload for a while: the longer it took, the
// longer. A page waits only a moment for a run. It then shows what there is, and the run goes on without it.
//
// Example: a tool's column is renamed, and ten admins reload. One run finds it in 80 ms, and all ten are told. The
// first reload after 30 more seconds starts the next run.
import type { Core } from "../../core.ts";
import { MINUTE, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { checkLogin, checkUpstream } from "../check/api.ts";
import { checkCatalog } from "../check/catalog.ts";
import type { CheckRun } from "../check/run.ts";
import { problem, problemsIn, reasonOf, type Section } from "../finding.ts";
import type { Health } from "../health.ts";

/** A little longer than the host is given for the access questions, with which a run begins. */
const PAGE_WAITS_MS = 4.5 * SECOND;
const REST = { leastMs: 30 * SECOND, mostMs: 10 * MINUTE, perMsTaken: 20 };

export interface CheckResult {
  sections: Section[];
  /** When the run ended. It is undefined until the first has. */
  checkedAt: number | undefined;
  /** Whether a newer run is still waiting for the host. */
  isRunning: boolean;
}

export class LiveCheck {
  #last: { sections: Section[]; checkedAt: number; restMs: number } | undefined;
  #run: { sections: Section[]; waited: Promise<unknown> } | undefined;

  constructor(
    private readonly core: Core,
    private readonly health: Health,
  ) {}

  async result(): Promise<CheckResult> {
    const last = this.#last;
    if (!last || Math.abs(this.core.clock.now() - last.checkedAt) >= last.restMs) this.start();
    await this.#run?.waited;
    // What the last run found stands until this one has looked at the same thing.
    const sections = [...(this.#last?.sections ?? []), ...(this.#run?.sections ?? [])];
    return {
      sections: [...new Map(sections.map((section) => [section.title, section])).values()],
      checkedAt: this.#last?.checkedAt,
      isRunning: this.#run !== undefined,
    };
  }

  /** Begins a run, unless one is under way. */
  start(): void {
    if (this.#run) return;
    const sections: Section[] = [];
    this.#run = { sections, waited: within(PAGE_WAITS_MS, this.#collect(sections)) };
  }

  async #collect(sections: Section[]): Promise<void> {
    const began = performance.now();
    try {
      for await (const section of this.#check()) sections.push(section);
    } catch (error) {
      const finding = problem("check", `It broke off: ${reasonOf(error)}`, 'Run "wakeline check".');
      sections.push({ title: "The check", findings: [finding] });
    }
    const restMs = Math.min(
      Math.max(REST.perMsTaken * (performance.now() - began), REST.leastMs),
      REST.mostMs,
    );
    this.#last = { sections, checkedAt: this.core.clock.now(), restMs };
    this.#run = undefined;
  }

  // Unlike the command, it sends the app no made-up token, which could count as a failed sign-in every 30 seconds.
  async *#check(): AsyncIterable<Section> {
    const { core } = this;
    const findings = Array.from(await this.health.accessErrors()).flatMap(([key, error]) =>
      error ? [problem(key, `It fails: ${error}`, "Until it answers, whatever depends on it waits.")] : [],
    );
    const access = { title: "Access", findings };
    yield access;
    // A host that cannot even say who is a member is not given more to do.
    if (problemsIn([access]).some(({ step }) => step === "member")) return;

    const trial: CheckRun = { core, subject: undefined, sql: undefined, isServing: true };
    const { findings: apiFindings, login } = core.api ? await checkLogin(trial, core.api) : {};
    if (apiFindings) yield { title: "The app's API", findings: apiFindings };
    if (core.upstream)
      yield { title: "Upstream", findings: await checkUpstream(trial, core.upstream, login) };
    yield* checkCatalog(trial, login);
  }
}
