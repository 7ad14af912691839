import type { Dice } from "./dice.ts";
import { factOf, type History, now, PRIORITIES, Timeline, TRIAGE, URGENT } from "./history.ts";
import { type Host, LOBBY, OPENED, SLEEPER, SUBJECTS, TEAMS } from "./host.ts";

interface Issue {
  id: string;
  team: Timeline<string>;
  values: Record<"title" | "priority", Timeline<string | null>>;
}

/** The part of the host that only its API knows the access to. Issues are opened, edited and moved between teams. */
export class Issues {
  readonly #all: Issue[] = [];
  #edits = 0;

  constructor(
    private readonly host: Host,
    private readonly history: History,
    private readonly dice: Dice,
  ) {}

  /** One write, of a kind that the dice choose. */
  step(): void {
    if (!this.host.isUp) return;
    const { dice } = this;
    const roll = dice.below(10);
    // A recent one, whose event may still be on its way.
    const issue = this.#all.at(-1 - dice.below(8));
    if (roll < 4 || !issue) this.#open(dice.pick(TEAMS), dice.pick(PRIORITIES));
    else if (roll < 5) this.#move(issue, dice.pick(TEAMS));
    else if (roll < 6) this.#edit(issue, "title", `edit ${++this.#edits}`);
    else if (roll < 8) this.#edit(issue, "priority", dice.pick(PRIORITIES));
    else if (roll < 9) this.host.toggle(dice.pick([...SUBJECTS.slice(1), SLEEPER]), TRIAGE);
    else this.host.toggle(SLEEPER, dice.pick(TEAMS));
  }

  /** A refusal may stay open for minutes unless something waits behind it, as this issue does for every watch. */
  openOneForAll(): void {
    this.#open(LOBBY, URGENT);
  }

  #open(team: string, priority: string): void {
    const id = String(this.#all.length + 1);
    const title = `issue ${id}`;
    const author = this.dice.below(2) === 0 ? this.dice.pick(SUBJECTS) : null;
    const issue: Issue = {
      id,
      team: new Timeline(team),
      values: { title: new Timeline<string | null>(title), priority: new Timeline<string | null>(priority) },
    };
    this.#all.push(issue);
    const fact = { name: OPENED, at: now(), team: issue.team, values: issue.values, isAppDecided: true };
    this.history.facts.set(factOf({ name: OPENED, data: { id } }), fact);
    this.host.write("INSERT INTO issues VALUES (?, ?, ?, ?, ?)", id, team, title, priority, author);
  }

  #move(issue: Issue, team: string): void {
    issue.team.change(team, this.host.write("UPDATE issues SET team = ? WHERE id = ?", team, issue.id));
  }

  #edit({ id, values }: Issue, field: keyof Issue["values"], value: string): void {
    values[field].change(value, this.host.write(`UPDATE issues SET ${field} = ? WHERE id = ?`, value, id));
  }
}
