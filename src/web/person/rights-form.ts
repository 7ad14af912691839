import type { Rights } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import type { Credential } from "../../feed/access/members.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { describe, inWords } from "../page/words.ts";

/** A tool that a person can give to a connection, and the events that come with it. */
export interface Choice {
  name: string;
  description: string | undefined;
  writes: boolean;
  events: EventKind[];
}

export const NOTHING_TICKED = "Tick at least one, or cancel.";

/** All that a member can give. */
export interface ToolOffer {
  choices: Choice[];
  /** The upstream server has listed nothing for them, as when it is down or their token is dead. */
  lacksUpstream: boolean;
}

export async function toolOfferFor(
  { toolbox, feed, catalog, upstream }: Pick<Core, "toolbox" | "feed" | "catalog" | "upstream">,
  person: Credential,
): Promise<ToolOffer> {
  const unlimited = { ...person, tools: null, acts: "all" as const };
  const [tools, { events }] = await Promise.all([toolbox.offer(unlimited), feed.offer(unlimited)]);
  const reading = tools.filter(({ writes }) => !writes);
  // An event's tool may be one that we know only by name, or an upstream's that counts as writing. Its events
  // are a choice of reading all the same, so that watching never takes the right to act.
  const names = new Set([...reading.map(({ name }) => name), ...events.map(({ tool }) => tool)]);
  const choices = [
    ...Array.from(names, (name) => ({
      name,
      description: reading.find((tool) => tool.name === name)?.description,
      writes: false,
      events: events.filter(({ tool }) => tool === name),
    })),
    ...tools.flatMap(({ name, description, writes }) =>
      writes ? [{ name, description, writes, events: [] }] : [],
    ),
  ];
  const lacksUpstream = upstream !== undefined && tools.every(({ name }) => catalog.tools.has(name));
  return { choices, lacksUpstream };
}

/** A form takes away what it has no box for. So without the upstream's list, the tools that are `held` stand in for it. */
export function choicesOf(
  { choices, lacksUpstream }: ToolOffer,
  held: Rights | undefined,
  catalog: Catalog,
): Choice[] {
  if (!lacksUpstream || !held) return choices;
  const unlisted = (names: Rights[keyof Rights], writes: boolean): Choice[] =>
    (names === null || names === "all" ? [] : names)
      .filter((name) => !catalog.tools.has(name))
      .filter((name) => !choices.some((one) => one.name === name && one.writes === writes))
      .map((name) => ({ name, description: undefined, writes, events: [] }));
  return [...choices, ...unlisted(held.tools, false), ...unlisted(held.acts, true)];
}

export function isGiven({ tools, acts }: Rights, { name, writes }: Choice): boolean {
  return writes ? acts === "all" || acts.includes(name) : tools === null || tools.includes(name);
}

/** Reading and writing have a field each, so a tool that has begun to write since the page was shown is not given. */
export function rightsIn(form: URLSearchParams, choices: Choice[]): { tools: string[]; acts: string[] } {
  const ticked = choices.filter((choice) => form.getAll(fieldOf(choice)).includes(choice.name));
  const namesOf = (writes: boolean): string[] =>
    ticked.filter((one) => one.writes === writes).map(({ name }) => name);
  return { tools: namesOf(false), acts: namesOf(true) };
}

export function isEmpty({ tools, acts }: ReturnType<typeof rightsIn>): boolean {
  return tools.length + acts.length === 0;
}

/** The checkboxes. `held` is what the connection has until the form is sent. */
export function rightsFields(product: string, choices: Choice[], ticked: Rights, held?: Rights): Content {
  const group = (writes: boolean, legend: string, hint: string): Content => {
    const own = choices.filter((choice) => choice.writes === writes);
    return (
      own.length > 0 &&
      html`<fieldset><legend>${legend}<span class="muted">${hint}</span></legend>
        ${own.map((choice) => checkbox(choice, isGiven(ticked, choice), held !== undefined && isGiven(held, choice)))}
      </fieldset>`
    );
  };
  return [
    // Enter on a checkbox presses a form's first button. This one does nothing, since there is no dialog.
    html`<button formmethod="dialog" hidden></button>`,
    group(false, "It may read", "Only what you can see yourself."),
    group(
      true,
      "It may make changes as you",
      `${product} will take these for your own doing. Tick only what it needs.`,
    ),
  ];
}

function fieldOf({ writes }: Choice): string {
  return writes ? "act" : "tool";
}

function checkbox(choice: Choice, isTicked: boolean, isHeld: boolean): Html {
  const { name, events } = choice;
  return html`<label class="choice" title="${inWords(name)}">
    <input type="checkbox" name="${fieldOf(choice)}" value="${name}" ${isTicked && "checked"}>
    <span class="stack tight">
      <span>${describe(choice)}</span>
      ${isHeld && !isTicked && html`<span class="muted">It may do this now. Tick it to keep that.</span>`}
      ${events.length > 0 && html`<span class="muted">and be told when:</span>`}
      ${events.map((event) => html`<span class="event">${describe(event)}</span>`)}
    </span>
  </label>`;
}
