import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";

/** Where a program is, on the PATH or else in one of these folders. */
export function findProgram(name: string, folders: string[] = []): string | undefined {
  return [...process.env.PATH.split(delimiter), ...folders]
    .map((folder) => join(folder, name))
    .find(existsSync);
}

/** A loopback port for a program that cannot choose its own. */
export async function freePort(): Promise<number> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}
