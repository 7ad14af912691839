import { dirname, relative, resolve } from "node:path";
import { escapeVariables } from "../../config/expand.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { type HostAddress, openHost } from "../../source/sql/host.ts";
import { type HostTable, readTables } from "../../source/sql/tables.ts";
import { readUrl, URL_SCHEMES } from "../../source/sql/url/read.ts";

/** The database that `--from` names. */
export interface Database {
  address: HostAddress;
  tables: HostTable[];
}

export async function readDatabase(from: string): Promise<Database> {
  const address = addressOf(from);
  const host = openHost(address);
  try {
    return { address, tables: await readTables(host) };
  } catch (error) {
    throw new UsageError(`Cannot read the database's schema: ${messageOf(error)}`);
  } finally {
    await host.close();
  }
}

/** The keys of `source` that say where a database is. A URL may hold a password, so it is left to a variable. */
export function sourceKeys(address: HostAddress, configPath: string): Record<string, string> {
  const { type } = address;
  if (address.type !== "sqlite") return { type, url: "${DATABASE_URL}" };
  // A file in the config's own folder moves with it. Any other stays where it is.
  const path = relative(dirname(configPath), address.path);
  return { type, path: escapeVariables(path.startsWith("..") ? address.path : path) };
}

function addressOf(database: string): HostAddress {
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
