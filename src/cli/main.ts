#!/usr/bin/env node
import { Command } from "commander";
import { UsageError } from "../runtime/errors.ts";
import { VERSION } from "../runtime/version.ts";
import { accountsCommand } from "./accounts.ts";
import { approvalsCommand } from "./approvals.ts";
import { backupCommand, restoreCommand } from "./backup.ts";
import { checkCommand } from "./check.ts";
import { configCommand } from "./config.ts";
import { demoCommand } from "./demo.ts";
import { discardCommand, pauseCommand, releaseCommand } from "./floods.ts";
import { initCommand } from "./init.ts";
import { inviteCommand } from "./invite.ts";
import { keysCommand } from "./keys.ts";
import { offboardCommand } from "./offboard.ts";
import { reloadCommand } from "./reload.ts";
import { resumeCommand } from "./resume.ts";
import { sampleCommand } from "./sample.ts";
import { serveCommand } from "./serve.ts";
import { watchCommand } from "./watch.ts";
import { whyCommand } from "./why.ts";

const program = new Command("wakeline")
  .description(
    "Adds MCP Events to an app that already exists, so that agents wake when something happens there.",
  )
  .version(VERSION)
  .addCommand(demoCommand())
  .addCommand(sampleCommand())
  .addCommand(initCommand())
  .addCommand(checkCommand())
  .addCommand(configCommand())
  .addCommand(serveCommand())
  .addCommand(reloadCommand())
  .addCommand(keysCommand())
  .addCommand(accountsCommand())
  .addCommand(approvalsCommand())
  .addCommand(inviteCommand())
  .addCommand(offboardCommand())
  .addCommand(resumeCommand())
  .addCommand(watchCommand())
  .addCommand(whyCommand())
  .addCommand(pauseCommand())
  .addCommand(releaseCommand())
  .addCommand(discardCommand())
  .addCommand(backupCommand())
  .addCommand(restoreCommand());

// As in `wakeline watch … | head -1`: the reader has all that it wants.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

program.parseAsync().catch((error: unknown) => {
  console.error(error instanceof UsageError ? error.message : error);
  process.exit(process.exitCode ?? 1);
});
