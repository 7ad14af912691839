// Which events a watch follows, and with which arguments. Each of `--arguments` goes to the events that take it, and so
// does each filter in `except`. Under an event's name stand arguments for that event alone. Without names, an event
// counts only if it takes all that are shared.
import { EXCEPT_ARGUMENT } from "../../feed/watch.ts";
import { UsageError } from "../../runtime/errors.ts";
import { isRecord } from "../../runtime/json.ts";
import { INCLUDE_OWN_ARGUMENT } from "../../source/catalog.ts";
import { inert } from "../common/output.ts";
import type { Offer } from "./server.ts";

type Arguments = Record<string, unknown>;

export interface Selected {
  name: string;
  arguments: Arguments;
  /** The shared arguments that it does not take. */
  ignored: string[];
}

export function selectAll(offers: Offer[], given: Arguments): Selected[] {
  return offers.map((offer) => narrow(offer, given)).filter(({ ignored }) => ignored.length === 0);
}

/** Refuses a name that is not offered, and a shared argument that none takes. */
export function selectNamed(offers: Offer[], given: Arguments, names: string[]): Selected[] {
  const named = names.map((name) => {
    const offer = offers.find((one) => one.name === name);
    const offered = offers.map((one) => one.name).join(", ") || "none";
    return offer ?? refuse(`No event "${name}" is offered to you. These are: ${offered}.`);
  });
  const selected = named.map((offer) => narrow(offer, given));
  const stray = selected[0]?.ignored.find((key) => selected.every(({ ignored }) => ignored.includes(key)));
  const known = named.map((offer) => `${offer.name} takes ${takenBy(offer).join(", ")}`).join("; ");
  return stray === undefined ? selected : refuse(`None of these events takes "${stray}": ${known}.`);
}

/** What to tell a user whose arguments do less than they may think. */
export function remarksOn(selected: Selected[], given: Arguments): string[] {
  const partly = selected
    .filter(({ ignored }) => ignored.length > 0)
    .map(({ name, ignored }) => `${name} does not take ${ignored.join(", ")}, and is not narrowed by it.`);
  const unused = Object.keys(given)
    .filter((key) => isEventName(key, given) && !selected.some(({ name }) => name === key))
    .map((key) => `The arguments for ${key} are unused, since it is not among the events followed.`);
  return selected.length === 0 ? ["No such event is offered to you yet."] : [...partly, ...unused];
}

function narrow(offer: Offer, given: Arguments): Selected {
  const ignored: string[] = [];
  const keepTaken = (entries: [string, unknown][], prefix = ""): Arguments => {
    const takes = ([key]: [string, unknown]): boolean => takenBy(offer).includes(key);
    ignored.push(...entries.filter((entry) => !takes(entry)).map(([key]) => prefix + key));
    return Object.fromEntries(entries.filter(takes));
  };
  const shared = keepTaken(Object.entries(given).filter(([key]) => !isEventName(key, given)));
  const except = shared[EXCEPT_ARGUMENT];
  if (isRecord(except)) shared[EXCEPT_ARGUMENT] = keepTaken(Object.entries(except), `${EXCEPT_ARGUMENT}.`);
  const own = isEventName(offer.name, given) ? (given[offer.name] as Arguments) : {};
  return { name: offer.name, arguments: { ...shared, ...own }, ignored };
}

/** No argument but `except` is an object. */
function isEventName(key: string, given: Arguments): boolean {
  return key !== EXCEPT_ARGUMENT && isRecord(given[key]);
}

/** Every event takes `includeOwn`, also where no tool can cause it and the list leaves that out. */
function takenBy({ inputSchema }: Offer): string[] {
  return Object.keys({ ...inputSchema.properties, [INCLUDE_OWN_ARGUMENT]: true });
}

function refuse(message: string): never {
  throw new UsageError(inert(message));
}
