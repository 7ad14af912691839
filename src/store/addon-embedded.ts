import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";

// Filled in by scripts/build.ts.
declare const EMBEDDED_ADDON: string;
declare const EMBEDDED_ADDON_HASH: string;

let unpacked: string | undefined;

/** Unpacks the addon into the user's cache, since /tmp is shared and may not allow running code. */
export function addonPath(): string {
  unpacked ??= unpack(join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "wakeline"));
  return unpacked;
}

function unpack(folder: string): string {
  const path = join(folder, `sqlite-${EMBEDDED_ADDON_HASH}.node`);
  if (existsSync(path)) return path;
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, gunzipSync(Buffer.from(EMBEDDED_ADDON, "base64")), { mode: 0o500, flush: true });
  renameSync(draft, path);
  return path;
}
