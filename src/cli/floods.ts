import type { Command } from "commander";
import { discard, pause, release } from "../operator/floods.ts";
import { storeCommand } from "./common/options.ts";
import { print } from "./common/output.ts";

export const pauseCommand = (): Command =>
  eventCommand("pause", "stop an event type in every mode, and keep its events", pause);

export const releaseCommand = (): Command =>
  eventCommand("release", "resume a paused event type, and send what is held of it", release);

export const discardCommand = (): Command =>
  eventCommand("discard", "drop what is held or still unsent of an event type", discard).option(
    "--held",
    "drop only the held burst, and keep what else waits",
  );

function eventCommand(name: string, description: string, act: typeof discard): Command {
  return storeCommand(name, (parts, event: string, options: { held?: true }) =>
    print(act(parts, event, options)),
  )
    .description(description)
    .argument("<event>", "the event type's name");
}
