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

const WAL_FORMAT_OFFSET = 18;
const WAL_FORMAT = 2;

/** The host's file as the file system shows it, without SQLite. */
export class HostFile {
  // Kept open, because closing any descriptor of a file drops all of this process's locks on it.
  #header: { fd: number; inode: number } | undefined;
  #realPath: string | undefined;

  constructor(readonly path: string) {}

  /** Changes when the file or its WAL is written, replaced or removed. */
  stamp(): string {
    return `${stampOf(this.path)} ${stampOf(this.#walPath)}`;
  }

  /** Throws, in plain words, if the file cannot be read, or if opening it now would harm the host. */
  check(): void {
    const file = statSync(this.path, { throwIfNoEntry: false });
    if (!file) throw new Error(`${this.path} does not exist; check source.path, or start the host app`);
    accessSync(this.path, constants.R_OK);
    this.#realPath = realpathSync.native(this.path);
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

  #usesWal(inode: number): boolean {
    if (this.#header?.inode !== inode) this.close();
    this.#header ??= { fd: openSync(this.path, "r"), inode };
    const format = Buffer.alloc(1);
    readSync(this.#header.fd, format, 0, 1, WAL_FORMAT_OFFSET);
    return format[0] === WAL_FORMAT;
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
