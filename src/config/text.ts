import { isUtf8 } from "node:buffer";
import { hash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf, UsageError } from "../runtime/errors.ts";

const MAX_FILE_BYTES = 1024 * 1024;

let filesRead: Record<string, string> | undefined;

/** Runs synchronous `work`, and also gives each file that it has read, with its fingerprint. */
export function notingFiles<Result>(work: () => Result): { result: Result; files: Record<string, string> } {
  const files = {};
  filesRead = files;
  try {
    return { result: work(), files };
  } finally {
    filesRead = undefined;
  }
}

/** A digest of a file's bytes, or undefined if it cannot be read. */
export function digestOfFile(path: string): string | undefined {
  try {
    return hash("sha256", readBytes(path));
  } catch {
    return undefined;
  }
}

/** The text of a config or .sql file, without any byte order mark. */
export function readText(path: string): string {
  const bytes = readBytes(path);
  if (filesRead) filesRead[resolve(path)] = hash("sha256", bytes);
  if (!isUtf8(bytes) || bytes.includes(0)) {
    throw new UsageError(
      `${path} is not UTF-8 text. Save it as UTF-8, not as UTF-16 ("Unicode") or a Windows code page ("ANSI")`,
    );
  }
  return new TextDecoder().decode(bytes);
}

function readBytes(path: string): Buffer {
  let fault: string;
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) fault = "does not exist";
    else if (!stats.isFile()) fault = "is not a file";
    else if (stats.size > MAX_FILE_BYTES) fault = "is larger than 1 MiB, the limit for a config or .sql file";
    else return readFileSync(path);
  } catch (error) {
    fault = `cannot be read (${messageOf(error)})`;
  }
  throw new UsageError(`${path} ${fault}`);
}
