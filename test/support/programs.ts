import { spawnSync } from "node:child_process";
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

/**
 * For a test's `skip` option. `needs` is what to install → whether it is there. A run with WAKELINE_TEST_STRICT=1 skips
 * nothing, and so fails where the program is started.
 */
export function skipWithout(needs: Record<string, unknown>): string | false {
  const missing = Object.keys(needs).filter((what) => !needs[what]);
  return missing.length > 0 && process.env.WAKELINE_TEST_STRICT !== "1" && `install ${missing.join(", ")}`;
}

export function hasPhpExtension(name: string): boolean {
  return spawnSync("php", ["--ri", name]).status === 0;
}

/** A loopback port for a program that cannot choose its own. */
export async function freePort(): Promise<number> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}
