import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { Command, Option } from "commander";
import { UsageError } from "../runtime/errors.ts";
import { parsePort } from "./common/numbers.ts";
import { inert, print } from "./common/output.ts";
import { startSampleApp } from "./sample/app.ts";
import sampleConfig from "./sample/config.json" with { type: "json" };
import { openSample, openSampleTicket, writeSample } from "./sample/desk.ts";

/** The sample's config, for its API at `url`. It holds no permissions: the app is asked. */
export function sampleConfigFor(url: string): typeof sampleConfig {
  const { source } = sampleConfig;
  return { ...sampleConfig, source: { ...source, api: { ...source.api, url } } };
}

export const sampleCommand: Command = new Command("sample")
  .description("run a sample help desk with an API of its own, and write a config for it in this folder")
  .option("-p, --port <number>", "the port of its API", parsePort, 8788)
  .addOption(new Option("--ticket <title>", "only open a ticket in it, to make an event").conflicts("port"))
  .option("-c, --config <file>", "with --ticket: the sample's config file, if it is in another folder")
  .action(({ port, ticket, config }: { port: number; ticket?: string; config?: string }) => {
    if (ticket !== undefined)
      return print(`Opened ticket ${openSampleTicket(dirname(config ?? ""), ticket)} in team 1.`);
    if (config !== undefined) throw new UsageError("--config needs --ticket.");
    return run(port);
  });

async function run(port: number): Promise<void> {
  if (!existsSync(sampleConfig.source.path))
    writeSample(".", "config.json", sampleConfigFor(`http://127.0.0.1:${port}`));
  const { url, users } = await startSampleApp(openSample("."), port, (name, ticketId, text) =>
    print(inert(`${name} replied to ticket ${ticketId}: ${text}`)),
  );
  print(`The help desk runs at ${url}, on app.db. config.json describes it to Wakeline.`);
  for (const { id, name, token } of users) print(`  User ${id}, ${name}, has the token ${token}`);
}
