import { resolve } from "node:path";
import { Command } from "commander";
import { backUp, type Restored, restore } from "../operator/backup.ts";
import { counted } from "../operator/finding.ts";
import { type ConfigOptions, configured, readConfig } from "./common/options.ts";
import { advise, print, printJson } from "./common/output.ts";

type Options = ConfigOptions & { json?: true };

export const backupCommand: Command = configured(new Command("backup"))
  .description("copy Wakeline's own data to a new file, also while the server runs")
  .argument("<file>", "where to write it; an existing file is never overwritten")
  .option("--json", "print JSON")
  .action((name: string, options: Options) => {
    const { dataDir } = readConfig(options).settings;
    const file = resolve(name);
    advise(`Copying the store in ${dataDir}. The copy holds webhook secrets, so keep it private.`);
    const bytes = backUp(dataDir, file);
    if (options.json) printJson({ file, bytes });
    else print(`Wrote ${file} (${counted(bytes, "byte")}).`);
  });

export const restoreCommand: Command = configured(new Command("restore"))
  .description("put a backup in place of Wakeline's own data, while the server is stopped")
  .argument("<file>", 'a file that "backup" wrote')
  .option("--json", "print JSON")
  .action((name: string, options: Options) => {
    const restored = restore(readConfig(options).settings.dataDir, resolve(name));
    if (options.json) printJson(restored);
    else report(restored);
  });

function report({ replacedIn, revokedAgain, unconfirmed }: Restored): void {
  print("Restored. Start the server again.");
  if (replacedIn) print(`The store that it replaces is in ${replacedIn}. Delete that once all is well.`);
  if (revokedAgain)
    print(`Ended ${counted(revokedAgain.length, "connection")} that had been revoked since the backup.`);
  if (unconfirmed.length > 0) {
    print(
      'These connections work, even if they were revoked since the backup. "wakeline keys revoke ID" ends one.',
    );
    for (const id of unconfirmed) print(`  ${id}`);
  }
}
