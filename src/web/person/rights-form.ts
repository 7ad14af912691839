import type { Rights } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import type { Credential } from "../../feed/access/members.ts";
import { asksFirst } from "../../feed/caller.ts";
import { describe, inWords } from "../../runtime/words.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { notice } from "../page/layout.ts";

/** A tool that a person can give to a connection, and the events that come with it. */
export interface Choice {
  name: string;
  title: string;
  writes: boolean;
  events: EventKind[];
  /** The states that a tool which writes may be put in, where that is not all three. */
  states?: State[];
}

/** From the least that a tool which writes may do to the most. */
const STATES = ["off", "ask", "allow"] as const;
type State = (typeof STATES)[number];

const LABELS: Record<State, [label: string, hint: string]> = {
  off: ["Off", "It can only read."],
  ask: ["Ask me first", "Each change waits under your connections until you approve it."],
  allow: ["Allowed", "It makes changes by itself."],
};

export const NOTHING_TICKED = "Tick at least one, or cancel.";

/** All that a member can give. */
export interface ToolOffer {
  choices: Choice[];
  /** The upstream server has listed nothing for them, as when it is down or their token is dead. */
  lacksUpstream: boolean;
}

export type OfferParts = Pick<Core, "toolbox" | "feed" | "catalog" | "upstream">;

export async function toolOfferFor(parts: OfferParts, person: Credential): Promise<ToolOffer> {
  const { toolbox, feed, catalog, upstream } = parts;
  const unlimited = { ...person, tools: null, acts: "all" as const };
  const [tools, { events }] = await Promise.all([toolbox.offer(unlimited), feed.offer(unlimited)]);
  const reading = tools.filter(({ writes }) => !writes);
  // An event's tool may be one that we know only by name, or an upstream's that counts as writing. Its events
  // are a choice of reading all the same, so that watching never requires the right to act.
  const names = new Set([...reading.map(({ name }) => name), ...events.map(({ tool }) => tool)]);
  const choices = [
    ...Array.from(names, (name) => ({
      name,
      title: tools.find((tool) => tool.name === name)?.title ?? inWords(name),
      writes: false,
      events: events.filter(({ tool }) => tool === name),
    })),
    ...tools.flatMap(({ name, title, writes }) => (writes ? [{ name, title, writes, events: [] }] : [])),
  ];
  const lacksUpstream = upstream !== undefined && tools.every(({ name }) => catalog.tools.has(name));
  return { choices, lacksUpstream };
}

/** Saving removes any tool that the form does not show. So while the upstream lists none, its `held` ones are shown. */
export function choicesOf(offer: ToolOffer, held: Rights | undefined, catalog: Catalog): Choice[] {
  const { choices, lacksUpstream } = offer;
  if (!lacksUpstream || !held) return choices;
  const unlisted = (names: Rights[keyof Rights], writes: boolean): Choice[] =>
    (names === null || names === "all" ? [] : names)
      .filter((name) => !catalog.tools.has(name))
      .filter((name) => !choices.some((one) => one.name === name && one.writes === writes))
      .map((name) => ({ name, title: inWords(name), writes, events: [] }));
  return [...choices, ...unlisted(held.tools, false), ...unlisted(held.acts, true)];
}

/** The choices within what a connection has. */
export function noMoreThan(rights: Rights, choices: Choice[]): Choice[] {
  return choices.flatMap((choice) => {
    const state = stateOf(rights, choice);
    return state === "off" ? [] : { ...choice, states: STATES.slice(0, STATES.indexOf(state) + 1) };
  });
}

/** Reads the form. A tool that was ticked as reading, and has since begun to write, is not given. */
export function rightsIn(form: URLSearchParams, choices: Choice[]): Record<keyof Rights, string[]> {
  const chosen = ({ name, states = [...STATES] }: Choice): State => {
    const own = [...STATES, "as above" as const].find((state) =>
      form.getAll("act").includes(optionOf(name, state)),
    );
    const state = own === "as above" ? STATES.find((one) => one === form.get("writes")) : own;
    return state && !states.includes(state) ? (states.at(-1) as State) : (state ?? "off");
  };
  const namesOf = (some: Choice[]): string[] => some.map(({ name }) => name);
  const writing = choices.filter(({ writes }) => writes);
  return {
    tools: namesOf(choices.filter(({ name, writes }) => !writes && form.getAll("tool").includes(name))),
    acts: namesOf(writing.filter((choice) => chosen(choice) !== "off")),
    asks: namesOf(writing.filter((choice) => chosen(choice) === "ask")),
  };
}

export function isEmpty({ tools, acts }: ReturnType<typeof rightsIn>): boolean {
  return tools.length + acts.length === 0;
}

/** `held` is what the connection has until the form is sent. */
export function rightsFields(product: string, choices: Choice[], shown: Rights, held = shown): Content {
  const reading = choices.filter(({ writes }) => !writes);
  const writing = choices.filter(({ writes }) => writes);
  return [
    // Enter on a checkbox presses a form's first button. This one does nothing, since there is no dialog.
    html`<button formmethod="dialog" hidden></button>`,
    reading.length > 0 &&
      html`<fieldset><legend>It may read<span class="muted">Only what you can see yourself.</span></legend>
        ${reading.map((choice) => checkbox(choice, shown))}</fieldset>`,
    writing.length > 0 && writingFields(product, writing, shown, held),
  ];
}

function stateOf(rights: Rights, { name, writes }: Choice): State {
  const { tools, acts } = rights;
  const given = writes ? acts : (tools ?? "all");
  if (given !== "all" && !given.includes(name)) return "off";
  return writes && asksFirst(rights, name) ? "ask" : "allow";
}

function optionOf(tool: string, state: State | "as above"): string {
  return state === "allow" ? tool : `${state}: ${tool}`;
}

function checkbox(choice: Choice, shown: Rights): Html {
  const { name, title, events } = choice;
  return html`<label class="choice">
    <input type="checkbox" name="tool" value="${name}" ${stateOf(shown, choice) !== "off" && "checked"}>
    <span class="stack tight">
      <span>${title}</span>
      ${events.length > 0 && html`<span class="muted">and be told when:</span>`}
      ${events.map((event) => html`<span class="event">${describe(event)}</span>`)}
    </span>
  </label>`;
}

/** One choice for all, set to the commonest state. The single tools are folded away unless one differs from it. */
function writingFields(product: string, choices: Choice[], shown: Rights, held: Rights): Html {
  const countOf = (state: State): number =>
    choices.filter((choice) => stateOf(shown, choice) === state).length;
  const [common = "off"] = STATES.toSorted((a, b) => countOf(b) - countOf(a));
  const radio = (state: State): Html => html`<label class="choice">
    <input type="radio" name="writes" value="${state}" ${state === common && "checked"}>
    <span class="stack tight"><span>${LABELS[state][0]}</span> <span class="muted">${LABELS[state][1]}</span></span>
  </label>`;
  const isLost = (choice: Choice): boolean =>
    stateOf(held, choice) !== "off" && stateOf(shown, choice) === "off";
  const single = (choice: Choice): Html => {
    const { name, title, states = STATES } = choice;
    const own = stateOf(shown, choice);
    const options = states.map(
      (state) =>
        html`<option value="${optionOf(name, state)}" ${state === own && own !== common && "selected"}>${LABELS[state][0]}</option>`,
    );
    return html`<label class="choice single"><span>${title}
      ${isLost(choice) && html`<span class="muted">It may do this now.</span>`}</span>
      <select name="act"><option value="${optionOf(name, "as above")}">As above</option>${options}</select></label>`;
  };
  const offered = STATES.filter((state) => choices.some(({ states }) => states?.includes(state) ?? true));
  return html`<fieldset>
    <legend>It may make changes as you<span class="muted">In ${product}, they appear under your name.</span></legend>
    ${choices.some(isLost) && notice("warn", "It may make changes now, and loses that unless you choose it again.")}
    ${offered.map(radio)}
    <details ${countOf(common) < choices.length && "open"}>
      <summary>${choices.length === 1 ? "The change that it can make" : `Choose for each of the ${choices.length} changes`}</summary>
      ${choices.map(single)}
    </details>
  </fieldset>`;
}
