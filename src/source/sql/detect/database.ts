import { realpathSync } from "node:fs";
import { digest } from "../../../runtime/tokens.ts";
import type { HostAddress } from "../host.ts";
import { readUrl } from "../url/read.ts";

/** Stands for the database that an address names, whatever account and parameters it has. */
export function databaseAt(address: HostAddress): string {
  if (address.type === "sqlite") return digest(realPath(address.path));
  const { host = "localhost", port, database } = readUrl(address).endpoint;
  const usualPort = address.type === "postgres" ? 5432 : 3306;
  return digest(
    JSON.stringify([host.replace(/^(127\.0\.0\.1|::1)$/, "localhost"), port ?? usualPort, database]),
  );
}

function realPath(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}
