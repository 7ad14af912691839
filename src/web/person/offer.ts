// Which tools a person can give to a connection, and how much of each a connection has.

import type { Rights } from "../../auth/connections.ts";
import type { Credential } from "../../feed/access/members.ts";
import { asksFirst } from "../../feed/caller.ts";
import type { Feed } from "../../feed/feed.ts";
import { inWords } from "../../runtime/words.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { Toolbox } from "../../tools/toolbox.ts";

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
export const STATES = ["off", "ask", "allow"] as const;
export type State = (typeof STATES)[number];

/** All that a member can give. */
export interface ToolOffer {
  choices: Choice[];
  /** The upstream server has listed nothing for them, as when it is down or their token is dead. */
  lacksUpstream: boolean;
}

export type OfferParts = { toolbox: Toolbox; feed: Feed; catalog: Catalog; upstream: object | undefined };

export async function toolOfferFor(parts: OfferParts, person: Credential): Promise<ToolOffer> {
  const { toolbox, feed, catalog, upstream } = parts;
  const unlimited = { ...person, tools: null, acts: "all" as const };
  const [tools, { events }] = await Promise.all([toolbox.offer(unlimited), feed.offer(unlimited)]);
  const reading = tools.filter(({ writes }) => !writes);
  // An event's tool is always offered under reading, even if we know only its name or an upstream server says that it
  // writes. So watching never requires the right to act.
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

/** Saving removes any tool that the form does not show. So while the upstream lists none, those `held` of it are added. */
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

export function stateOf(rights: Rights, { name, writes }: Choice): State {
  const { tools, acts } = rights;
  const given = writes ? acts : (tools ?? "all");
  if (given !== "all" && !given.includes(name)) return "off";
  return writes && asksFirst(rights, name) ? "ask" : "allow";
}
