#!/usr/bin/env node
import { Command } from "commander";
import { UsageError } from "../runtime/errors.ts";
import { VERSION } from "../runtime/version.ts";

/** In the order of `--help`. Loading them all takes longer than running most of them. */
const COMMANDS: Record<string, () => Promise<Command>> = {
  demo: async () => (await import("./demo.ts")).demoCommand,
  sample: async () => (await import("./sample.ts")).sampleCommand,
  init: async () => (await import("./init.ts")).initCommand,
  check: async () => (await import("./check.ts")).checkCommand,
  config: async () => (await import("./config.ts")).configCommand,
  serve: async () => (await import("./serve.ts")).serveCommand,
  reload: async () => (await import("./reload.ts")).reloadCommand,
  keys: async () => (await import("./keys.ts")).keysCommand,
  accounts: async () => (await import("./accounts.ts")).accountsCommand,
  approvals: async () => (await import("./approvals.ts")).approvalsCommand,
  invite: async () => (await import("./people.ts")).inviteCommand,
  offboard: async () => (await import("./people.ts")).offboardCommand,
  resume: async () => (await import("./people.ts")).resumeCommand,
  watch: async () => (await import("./watch.ts")).watchCommand,
  why: async () => (await import("./why.ts")).whyCommand,
  pause: async () => (await import("./floods.ts")).pauseCommand,
  release: async () => (await import("./floods.ts")).releaseCommand,
  discard: async () => (await import("./floods.ts")).discardCommand,
  backup: async () => (await import("./backup.ts")).backupCommand,
  restore: async () => (await import("./backup.ts")).restoreCommand,
};

const program = new Command("wakeline")
  .description(
    "Adds MCP Events to an app that already exists, so that agents wake when something happens there.",
  )
  .version(VERSION);

// As in `wakeline watch … | head -1`: the reader has all that it wants.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

async function main([first = ""]: string[]): Promise<void> {
  const named = Object.entries(COMMANDS).filter(([name]) => name === first);
  const needed = named.length > 0 || first === "--version" ? named : Object.entries(COMMANDS);
  for (const [, load] of needed) program.addCommand(await load());
  await program.parseAsync();
}

main(process.argv.slice(2)).catch((error: unknown) => {
  console.error(error instanceof UsageError ? error.message : error);
  process.exit(process.exitCode ?? 1);
});
