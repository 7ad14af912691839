import { Command } from "commander";
import { discard, pause, release } from "../operator/floods.ts";
import { onStore } from "./common/options.ts";
import { print } from "./common/output.ts";

export const pauseCommand: Command = eventCommand("pause", pause).description(
  "stop an event type in every mode, and keep its events",
);

export const releaseCommand: Command = eventCommand("release", release).description(
  "resume a paused event type, and send what is held of it",
);

export const discardCommand: Command = eventCommand("discard", discard)
  .description("drop what is held or still unsent of an event type")
  .option("--held", "drop only the held burst, and keep what else waits");

function eventCommand(name: string, act: typeof discard): Command {
  const command = new Command(name).argument("<event>", "the event type's name");
  return onStore(command, (core, event: string, options: { held?: true }) =>
    print(act(core, event, options)),
  );
}
