import Database from "better-sqlite3";
import { Command, Option } from "commander";
import { type Diagnosis, type Question, why, whyUnopened } from "../operator/why/why.ts";
import { UsageError } from "../runtime/errors.ts";
import { isServing } from "../store/lock.ts";
import { COLOURS, printSection } from "./common/findings.ts";
import { type ConfigOptions, configured, dataDirOf, withCore } from "./common/options.ts";
import { inert, paint, print, printJson } from "./common/output.ts";

type WhyOptions = ConfigOptions & Question & { json?: true };

export const whyCommand: Command = configured(new Command("why"))
  .description("say why a person did or did not get an event, and what to do about it")
  .option("--subject <id>", "the person, by the host app's user id")
  .addOption(
    new Option("--workspace [id]", "the workspace keys instead, or one of them").conflicts("subject"),
  )
  .option("--event <name>", "one event type, instead of all that they watch")
  .option("--key <key>", "follow one item of that event, by its row's key or an event id")
  .option("--json", "print JSON")
  .action(run);

async function run(options: WhyOptions): Promise<void> {
  if (options.subject === undefined && options.workspace === undefined)
    throw new UsageError("Say whom it is about: --subject ID, or --workspace.");
  const diagnosis = await diagnose(options);
  if (options.json) return printJson(diagnosis);
  for (const section of diagnosis.sections) printSection(section);
  const { status, text } = diagnosis.verdict;
  print(paint(COLOURS[status], inert(text)));
}

async function diagnose(options: WhyOptions): Promise<Diagnosis> {
  try {
    return await withCore(options, (core) => {
      // This config may be an edit that the server does not run, so nothing that it says may be stored.
      core.store.db.pragma("query_only = ON");
      return why(core, options, isServing(core.settings.dataDir));
    });
  } catch (error) {
    const isStoreError = error instanceof UsageError && error.cause instanceof Database.SqliteError;
    return (isStoreError && whyUnopened(dataDirOf(options), options)) || Promise.reject(error);
  }
}
