// What a watch knows from one start to the next. An event that is not handled yet is on the server, after the saved
// cursor; or among the `failed`; or in the file of those set aside. It is written to the next of these before it leaves
// the last, so a kill at any moment can repeat an event and cannot lose one.

import { existsSync, mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { replaceJsonFile } from "../../runtime/files.ts";
import { isRecord } from "../../runtime/json.ts";

/** An event or a gap, as it is handed over. */
export type WatchEvent = Record<string, unknown>;

export interface FailedEvent {
  event: WatchEvent;
  /** How often it has failed in a run of its own. */
  tries: number;
  /** For a suspect: how many more failures it takes, at least, to set it aside. */
  triesLeft?: number;
}

type Saved = { cursors: Record<string, string>; failed?: FailedEvent[]; scheduledAt?: number };

/** Without a file, it lasts as long as the process. */
export class State {
  readonly cursors: Map<string, string>;
  readonly failed: FailedEvent[];
  /** When the last scheduled round began. */
  scheduledAt: number | undefined;
  readonly asideFile: string | undefined;

  constructor(private readonly file: string | undefined) {
    const saved = read(file, isSaved);
    this.cursors = new Map(Object.entries(saved?.cursors ?? {}));
    this.failed = saved?.failed ?? [];
    this.scheduledAt = saved?.scheduledAt;
    this.asideFile = file && `${file}.set-aside`;
  }

  save(): void {
    write(this.file, {
      cursors: Object.fromEntries(this.cursors),
      failed: this.failed.length > 0 ? this.failed : undefined,
      scheduledAt: this.scheduledAt,
    });
  }

  readAside(): WatchEvent[] {
    return read(this.asideFile, isEventList) ?? [];
  }

  writeAside(events: WatchEvent[]): void {
    if (events.length > 0) write(this.asideFile, events);
    else if (this.asideFile) rmSync(this.asideFile, { force: true });
  }
}

/** Two watches on one file would each overwrite the other's cursors. */
export async function claim(file: string): Promise<void> {
  // The lock is SQLite's, which a watch needs for nothing else.
  const { tryLock } = await import("../../store/lock.ts");
  using(file, () => {
    mkdirSync(dirname(file), { recursive: true });
    if (!tryLock(`${file}.lock`)) throw new Error("another watch is using it");
  });
}

// By hand, since a watch with a key needs zod for nothing else.
function isSaved(json: unknown): json is Saved {
  const { cursors, failed = [], scheduledAt = 0, ...foreign } = Object(json);
  const isFailed = ({ event, tries, triesLeft = 0 }: WatchEvent): boolean =>
    isRecord(event) && [tries, triesLeft].every(Number.isFinite);
  const hasCursors = isRecord(cursors) && Object.values(cursors).every((one) => typeof one === "string");
  const hasFailed = isEventList(failed) && failed.every(isFailed);
  return hasCursors && hasFailed && Number.isFinite(scheduledAt) && Object.keys(foreign).length === 0;
}

function isEventList(json: unknown): json is WatchEvent[] {
  return Array.isArray(json) && json.every(isRecord);
}

function read<Ours>(file: string | undefined, isOurs: (json: unknown) => json is Ours): Ours | undefined {
  if (file === undefined || !existsSync(file)) return undefined;
  return using(file, () => {
    if (!statSync(file).isFile()) throw new Error("it is not a file");
    const text = readFileSync(file, "utf8").trim();
    const json: unknown = text === "" ? undefined : JSON.parse(text);
    if (json === undefined || isOurs(json)) return json;
    throw new SyntaxError();
  });
}

function write(file: string | undefined, contents: unknown): void {
  if (file !== undefined) using(file, () => replaceJsonFile(file, contents));
}

function using<Result>(file: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    const isForeign = error instanceof SyntaxError;
    const cause = isForeign ? "watch did not write it. Name another file" : messageOf(error);
    throw new UsageError(`Cannot keep the place in ${file}: ${cause}.`);
  }
}
