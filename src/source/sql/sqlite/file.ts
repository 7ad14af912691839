import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  openSync,
  readSync,
  realpathSync,
  statSync,
} from "node:fs";
import { dirname } from "node:path";
import { isMountedAlone } from "./mounts.ts";

const WAL_FORMAT_OFFSET = 18;
const WAL_FORMAT = 2;

/** The host's file as the file system shows it, without SQLite. */
export class HostFile {
  // Kept open, because closing any descriptor of a file drops all of this process's locks on it.
  #header: { fd: number; inode: number } | undefined;
  #realPath: string | undefined;
  // Kept for each file, because a machine may have thousands of mounts.
  #mount: { inode: number; isAlone: boolean } | undefined;

  constructor(readonly path: string) {}

  /** Changes when the file or its WAL is written, replaced or removed. */
  stamp(): string {
    return `${stampOf(this.path)} ${stampOf(this.#walPath)}`;
  }

  /** Throws, in plain words, if the file cannot be read whole, or if opening it now would harm the host. */
  check(): void {
    const file = statSync(this.path, { throwIfNoEntry: false });
    if (!file) throw new Error(`${this.path} does not exist; check source.path, or start the host app`);
    accessSync(this.path, constants.R_OK);
    this.#realPath = realpathSync.native(this.path);
    this.#checkMount(this.#realPath, file.ino);
    this.#checkWalFiles(this.#realPath, file.ino);
    // Even a reader creates a missing WAL, as its own user. Only root's is handed to the file's owner.
    const user = process.geteuid?.() ?? 0;
    if (user === 0 || user === file.uid || this.hasWal || !this.#usesWal(file.ino)) return;
    throw new Error(
      `the host app does not have ${this.path} open, and reading it as another user would leave WAL files ` +
        "that lock the app out; start the app, or run Wakeline as the file's owner",
    );
  }

  get hasWal(): boolean {
    return existsSync(this.#walPath);
  }

  close(): void {
    if (this.#header) closeSync(this.#header.fd);
    this.#header = undefined;
  }

  get #walPath(): string {
    return `${this.#realPath ?? this.path}-wal`;
  }

  // SQLite would make an empty WAL of its own here, and show the rows of the app's last checkpoint as current.
  #checkMount(path: string, inode: number): void {
    if (this.#mount?.inode !== inode) this.#mount = { inode, isAlone: isMountedAlone(path) };
    if (!this.#mount.isAlone || !this.#usesWal(inode)) return;
    throw new Error(
      `${this.path} is a WAL database that is mounted without its folder, so the latest commits, in the -wal ` +
        "file beside it, cannot be seen; mount the folder that holds it instead, here and for the host app",
    );
  }

  // SQLite's own words for these are "attempt to write a readonly database" and "unable to open database file".
  #checkWalFiles(path: string, inode: number): void {
    const present = [`${path}-wal`, `${path}-shm`].filter((file) => existsSync(file));
    const unreadable = present.find((file) => !may(constants.R_OK, file) && existsSync(file));
    if (unreadable)
      throw new Error(`${unreadable} cannot be read, and is part of the database; run Wakeline as its owner`);
    if (present.length === 2 || may(constants.W_OK, dirname(path)) || !this.#usesWal(inode)) return;
    throw new Error(
      `${this.path} is a WAL database, and reading it takes -wal and -shm files that Wakeline may not create in ` +
        `${dirname(path)}; start the host app, or make that folder writable and run Wakeline as the file's owner`,
    );
  }

  #usesWal(inode: number): boolean {
    if (this.#header?.inode !== inode) this.close();
    this.#header ??= { fd: openSync(this.path, "r"), inode };
    const format = Buffer.alloc(1);
    readSync(this.#header.fd, format, 0, 1, WAL_FORMAT_OFFSET);
    return format[0] === WAL_FORMAT;
  }
}

function may(mode: number, path: string): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

function stampOf(path: string): string {
  try {
    const file = statSync(path, { throwIfNoEntry: false });
    // An empty WAL is what our own reading leaves.
    return file?.size ? `${file.ino}/${file.size}/${file.mtimeMs}` : "none";
  } catch {
    return "unreadable";
  }
}
