// The fields in which a person chooses a connection's tools.
import type { Rights } from "../../auth/connections.ts";
import { describe } from "../../runtime/words.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { notice } from "../page/layout.ts";
import { type Choice, STATES, type State, stateOf } from "./offer.ts";

const LABELS: Record<State, [label: string, hint: string]> = {
  off: ["Off", "It can only read."],
  ask: ["Ask me first", "Each change waits under your connections until you approve it."],
  allow: ["Allowed", "It makes changes by itself."],
};

export const NOTHING_TICKED = "Tick at least one, or cancel.";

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

/** `shown` is what the fields are set to, and `held` is what the connection may do now. */
export function rightsFields(product: string, choices: Choice[], shown: Rights, held = shown): Content {
  const reading = choices.filter(({ writes }) => !writes);
  const writing = choices.filter(({ writes }) => writes);
  return [
    // Enter on a checkbox presses a form's first button, which must not be Allow. Outside a dialog, this one does nothing.
    html`<button formmethod="dialog" hidden></button>`,
    reading.length > 0 &&
      html`<fieldset><legend>It may read<span class="muted">Only what you can see yourself.</span></legend>
        ${reading.map((choice) => checkbox(choice, shown))}</fieldset>`,
    writing.length > 0 && writingFields(product, writing, shown, held),
  ];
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
