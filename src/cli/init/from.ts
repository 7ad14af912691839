import { dirname, relative, resolve } from "node:path";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { type HostAddress, openHost } from "../../source/sql/host.ts";
import { readUrl, URL_SCHEMES } from "../../source/sql/url/read.ts";
import { findCandidates } from "./candidates.ts";
import { draftConfig } from "./draft.ts";
import { writeNewFiles } from "./files.ts";
import { readTables, type Table } from "./tables.ts";

export function addressOf(database: string): HostAddress {
  const type = (["postgres", "mysql"] as const).find((type) => URL_SCHEMES[type].test(database));
  if (type) {
    try {
      readUrl({ type, url: database });
    } catch (error) {
      throw new UsageError(`--from: ${messageOf(error)}`);
    }
    return { type, url: database };
  }
  // Whatever else looks like a connection string may hold a password, so it is not repeated.
  if (/:\/\/|:[^\\/]*@|(password|pwd)\s*=/i.test(database) || database === "") {
    throw new UsageError(
      "--from takes the path of a SQLite file, or a URL that starts with postgres:// or mysql://",
    );
  }
  return { type: "sqlite", path: resolve(database) };
}

/** Drafts a config from a database's schema, and returns how many tables are in it. */
export async function writeDraft(address: HostAddress, configPath: string): Promise<number> {
  const { candidates, skipped } = findCandidates(await tablesAt(address));
  if (candidates.length === 0) {
    const reasons = skipped.map(([table, reason]) => `\n  ${table.name}: ${reason}`).join("");
    throw new UsageError(
      `This database has no readable table to draft an event from${reasons && `:${reasons}`}`,
    );
  }
  const written =
    address.type === "sqlite" ? { ...address, path: pathFrom(configPath, address.path) } : address;
  writeNewFiles(new Map([[configPath, draftConfig(written, candidates, skipped)]]));
  return candidates.length;
}

async function tablesAt(address: HostAddress): Promise<Table[]> {
  const host = openHost(address);
  try {
    return await readTables(host);
  } catch (error) {
    throw new UsageError(`Cannot read the database's schema: ${messageOf(error)}`);
  } finally {
    await host.close();
  }
}

/** A file in the config's own folder moves with it. Any other stays where it is. */
function pathFrom(configPath: string, file: string): string {
  const path = relative(dirname(configPath), file);
  return path.startsWith("..") ? file : path;
}
