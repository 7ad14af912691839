import { EventEmitter, once } from "node:events";
import { MINUTE, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { advise, inert } from "../common/output.ts";
import type { Inbox } from "./inbox.ts";
import type { Places } from "./places.ts";
import { backOff, type EventServer, type Offer, Refused } from "./server.ts";

const LIST_AGAIN_MS = MINUTE;
const UNREAD_MS = 5 * SECOND;

export interface Watching {
  server: EventServer;
  inbox: Inbox;
  places: Places;
  arguments: object | undefined;
  /** Where to start, in place of the saved place. */
  cursor: string | undefined;
}

/** Follows these names until none is left. One that is refused from the start is a mistake, and ends them all. */
export async function followNames(watching: Watching, names: string[]): Promise<never> {
  await Promise.all(names.map((name) => follow(watching, name)));
  throw new Refused("There is nothing left to watch.");
}

/** Follows every event that is offered and takes the arguments, also those that come to be offered later. */
export async function followAll(watching: Watching, offered: Offer[]): Promise<never> {
  const { server } = watching;
  const following = new Set<string>();
  const takesArguments = ({ inputSchema }: Offer): boolean =>
    Object.keys(watching.arguments ?? {}).every((key) => key in (inputSchema.properties ?? {}));
  const endings = new EventEmitter();
  let fatal: unknown;

  for (let offers = offered; ; offers = await server.retrying(() => server.list())) {
    for (const { name } of offers.filter(takesArguments)) {
      if (following.has(name)) continue;
      following.add(name);
      follow(watching, name)
        // A revoked key ends every stream, and the next list says so.
        .then(() => endings.emit("end"))
        .catch((error) => {
          if (error instanceof Refused) return advise(`Not watching ${inert(name)}: ${error.message}`);
          fatal = error;
          endings.emit("end");
        })
        .finally(() => following.delete(name));
    }
    if (following.size === 0 && offers === offered)
      advise("No such event is offered to you yet. Waiting for one.");
    if (!fatal) {
      const timer = setTimeout(() => endings.emit("end"), LIST_AGAIN_MS);
      await once(endings, "end");
      clearTimeout(timer);
    }
    if (fatal) throw fatal;
  }
}

/** Fills the inbox from one name's stream, across drops. Returns when the server has ended the watch. */
async function follow(watching: Watching, name: string): Promise<void> {
  const { server, inbox, places, arguments: given } = watching;
  let cursor = watching.cursor ?? places.of(name);
  let hasBegun = false;

  /** Reads until the stream closes, or the inbox is full. Returns why the watch has ended, if it has. */
  async function read(): Promise<string | undefined> {
    for await (const { type, fields } of server.stream({ name, arguments: given, cursor })) {
      if (type === "terminated") return inert(String(fields.error?.message));
      if (type === "error") advise(inert(`Waiting: ${fields.error?.message}`));
      if (fields.cursor === undefined) continue;
      cursor = fields.cursor;
      if (type === "event") inbox.addEvent(name, fields.cursor, fields);
      else if (fields.truncated) inbox.addGap(name, fields.cursor);
      else inbox.skipTo(name, fields.cursor);

      if (!hasBegun) advise(inert(`Watching ${name} at ${server.endpoint}`));
      hasBegun = true;
      if (fields.truncated) advise(inert(`Some ${name} events may have been skipped.`));
      // A handler may take minutes, and the server drops a stream that nobody reads.
      if (inbox.isFull && !(await within(UNREAD_MS, inbox.hasRoom()))) return undefined;
    }
    await backOff(0);
  }

  for (;;) {
    await inbox.hasRoom();
    const ending = await server.retrying(read).catch((error) => {
      if (error instanceof Refused && hasBegun) return error.message;
      throw error;
    });
    if (ending !== undefined) return advise(`The watch of ${inert(name)} was ended: ${ending}`);
  }
}
