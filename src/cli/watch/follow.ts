import { MINUTE, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { advise, inert } from "../common/output.ts";
import type { Inbox } from "./inbox.ts";
import type { Selected } from "./selection.ts";
import { backOff, type EventServer, Refused } from "./server.ts";
import type { State } from "./state.ts";

const LIST_AGAIN_MS = MINUTE;
const UNREAD_MS = 5 * SECOND;

export interface Watching {
  server: EventServer;
  inbox: Inbox;
  state: State;
  /** Whether the user named the events. If so, the whole watch ends when the server refuses one from the start. */
  isNamed: boolean;
  /** The events to follow, of those that are offered now. */
  select(): Promise<Selected[]>;
}

/** Follows named events until none is left. Without names it follows all, also those that come to be offered later. */
export async function followLive(watching: Watching, selected: Selected[]): Promise<never> {
  if (watching.isNamed) {
    await Promise.all(selected.map((one) => follow(watching, one)));
    throw new Refused("There is nothing left to watch.");
  }
  const following = new Set<string>();
  let listAgain = (): void => {};
  for (let offered = selected; ; offered = await watching.select()) {
    for (const one of offered.filter(({ name }) => !following.has(name))) {
      following.add(one.name);
      follow(watching, one)
        // A revoked key ends every stream, and the next list says so.
        .then(() => listAgain())
        .catch((error) => passOver(watching, one, error))
        .catch((error) => watching.inbox.close(error))
        .finally(() => following.delete(one.name));
    }
    await within(LIST_AGAIN_MS, new Promise<void>((resolve) => (listAgain = resolve)));
  }
}

/** Lets the other events go on when the server refuses one that the user did not name. Any other error is thrown. */
export function passOver({ isNamed }: Watching, { name }: Selected, error: unknown): void {
  if (isNamed || !(error instanceof Refused)) throw error;
  advise(`Not watching ${inert(name)}: ${error.message}`);
}

/** Fills the inbox from one name's stream, across drops. Returns when the server has ended the watch. */
async function follow(
  { server, inbox, state }: Watching,
  { name, arguments: given }: Selected,
): Promise<void> {
  let cursor = state.cursors.get(name);
  let hasBegun = false;

  /** Reads until the stream closes, or the inbox is full. Returns why the watch has ended, if it has. */
  async function read(): Promise<string | undefined> {
    for await (const { type, fields } of server.stream({ name, arguments: given, cursor })) {
      if (type === "terminated") return inert(String(fields.error?.message));
      if (type === "error") advise(inert(`Waiting: ${fields.error?.message}`));
      if (fields.cursor === undefined) continue;
      cursor = fields.cursor;
      if (type === "event") inbox.addEvent(name, cursor, fields);
      else if (fields.truncated) inbox.addGap(name, cursor);
      else inbox.skipTo(name, cursor);

      if (!hasBegun) advise(inert(`Watching ${name} at ${server.endpoint}`));
      hasBegun = true;
      // A handler may take minutes, and the server drops a stream that nobody reads.
      if (inbox.isFull && !(await within(UNREAD_MS, inbox.hasRoom()))) return undefined;
    }
    await backOff(0);
  }

  for (;;) {
    // An event with no cursor yet gets one at once, or what happens while the inbox is full would be missed.
    if (cursor !== undefined) await inbox.hasRoom();
    const ending = await server.retrying(read).catch((error) => {
      if (error instanceof Refused && hasBegun) return error.message;
      throw error;
    });
    if (ending !== undefined) return advise(`The watch of ${inert(name)} was ended: ${ending}`);
  }
}
