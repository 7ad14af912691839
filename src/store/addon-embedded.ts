import { randomUUID } from "node:crypto";
import {
  existsSync,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { gunzipSync } from "node:zlib";
import { messageOf, UsageError } from "../runtime/errors.ts";

/** The gzipped parts of the one file. Its addons have names such as "sqlite-linuxmusl-arm64-HASH.node". */
declare const PACKED: Map<string, Buffer>;

const WRITABLE_BY_OTHERS = 0o022;
const STICKY = 0o1000;

// A service user may have no home, and /tmp may not allow running code.
const FOLDERS = [
  () => join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "wakeline"),
  () => join(tmpdir(), `wakeline-${process.geteuid?.()}`),
  () => join("/var/tmp", `wakeline-${process.geteuid?.()}`),
  throwawayFolder,
];

/** The addon that is in use. Its file stays open, and so can be copied again without its bytes being kept in memory. */
let chosen: { folder: string; addon: string; file: number } | undefined;

/** Unpacks the addon into the first folder that only this user can write to, and that code can be run from. */
export function addonPath(): string {
  // Checked on every call: a thread may start weeks later, when the system has cleaned the folder away.
  if (chosen) return unpack(chosen.folder, chosen.addon);
  const { platform, arch } = process;
  // Linux has one for each C library, and only the right one loads.
  const all = [...PACKED.keys()].filter((name) => name.endsWith(".node"));
  const addons = [platform, `${platform}musl`].flatMap((system) =>
    all.filter((name) => name.startsWith(`sqlite-${system}-${arch}-`)),
  );
  if (addons.length === 0)
    throw new UsageError(`This wakeline.cjs has no SQLite for ${platform}-${arch}. Build it here.`);
  const failures: string[] = [];
  for (const folder of FOLDERS) {
    for (const addon of addons) {
      try {
        const path = unpack(folder(), addon);
        createRequire(path)(path);
        chosen = { folder: dirname(path), addon, file: openSync(path, "r") };
        for (const name of all) PACKED.delete(name);
        return path;
      } catch (error) {
        failures.push(`  ${messageOf(error)}`);
      }
    }
  }
  throw new UsageError(
    `Cannot unpack SQLite. Set XDG_CACHE_HOME to a folder of this user's that allows running code.\n${failures.join("\n")}`,
  );
}

function unpack(folder: string, addon: string): string {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const path = join(realpathSync(folder), addon);
  requireOurs(dirname(path));
  if (!existsSync(path)) {
    const draft = `${path}.${randomUUID()}`;
    writeFileSync(draft, bytesOf(addon), { mode: 0o500, flush: true });
    renameSync(draft, path);
  }
  requireOurs(path);
  return path;
}

function bytesOf(addon: string): Buffer {
  if (!chosen) return gunzipSync(PACKED.get(addon) as Buffer);
  const bytes = Buffer.alloc(fstatSync(chosen.file).size);
  readSync(chosen.file, bytes, { position: 0 });
  return bytes;
}

/** Throws if anyone but this user and root could have put something at `path`, or could replace it. */
function requireOurs(path: string, isAncestor = false): void {
  const user = process.geteuid?.();
  if (user === undefined) return;
  const { uid, mode } = lstatSync(path);
  const isOpen = mode & WRITABLE_BY_OTHERS && !(isAncestor && mode & STICKY);
  if (isOpen || (uid !== user && uid !== 0)) throw new Error(`another user could change ${path}`);
  if (dirname(path) !== path) requireOurs(dirname(path), true);
}

// For when another user has taken the predictable names.
function throwawayFolder(): string {
  const folder = join(tmpdir(), `wakeline-${randomUUID()}`);
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
