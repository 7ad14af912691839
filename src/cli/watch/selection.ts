// Which events a watch follows, and with which arguments. An object under an event's name in `--arguments` is for that
// event alone. Every other argument is shared: it goes to each event that takes it, as does each filter in `except`.
import { UsageError } from "../../runtime/errors.ts";
import { isRecord } from "../../runtime/json.ts";
import { inert } from "../common/output.ts";
import type { Offer } from "./server.ts";

type Arguments = Record<string, unknown>;

export interface Selected {
  name: string;
  arguments: Arguments;
  /** The shared arguments that it does not take. */
  ignored: string[];
}

/**
 * Without names, it selects each event that takes all the shared arguments. With names, it refuses one that is not
 * offered, and a shared argument that none of them takes.
 */
export function selectEvents(offers: Offer[], given: Arguments, names: string[]): Selected[] {
  if (names.length === 0)
    return offers.map((offer) => narrow(offer, given)).filter(({ ignored }) => ignored.length === 0);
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
  if (isRecord(shared.except)) shared.except = keepTaken(Object.entries(shared.except), "except.");
  const own = isEventName(offer.name, given) ? (given[offer.name] as Arguments) : {};
  return { name: offer.name, arguments: { ...shared, ...own }, ignored };
}

/** `except` is the only argument whose value is an object, so any other key with one names an event. */
function isEventName(key: string, given: Arguments): boolean {
  return key !== "except" && isRecord(given[key]);
}

/** Every event takes `includeOwn`, though the server lists it only for events that a tool can cause. */
function takenBy({ inputSchema }: Offer): string[] {
  return Object.keys({ ...inputSchema.properties, includeOwn: true });
}

function refuse(message: string): never {
  throw new UsageError(inert(message));
}
