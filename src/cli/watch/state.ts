// What a watch knows from one start to the next. An event that is not handled yet is on the server, after the saved
// cursor; or among the `failed`; or in the file of those set aside. It is written to the next of these before it leaves
// the last, so a kill at any moment can repeat an event and cannot lose one.
import { existsSync, mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { z } from "zod";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { replaceJsonFile } from "../../runtime/files.ts";

const eventSchema = z.record(z.string(), z.unknown());
const failedSchema = z.strictObject({
  event: eventSchema,
  /** How often it has failed in a run of its own. */
  tries: z.number(),
  /** For a suspect: how many more failures it takes, at least, to set it aside. */
  triesLeft: z.number().optional(),
});
const stateSchema = z.strictObject({
  cursors: z.record(z.string(), z.string()),
  failed: z.array(failedSchema).optional(),
  scheduledAt: z.number().optional(),
});

/** An event or a gap, as it is handed over. */
export type WatchEvent = z.infer<typeof eventSchema>;
export type FailedEvent = z.infer<typeof failedSchema>;

/** Without a file, it lasts as long as the process. */
export class State {
  readonly cursors: Map<string, string>;
  readonly failed: FailedEvent[];
  /** When the last scheduled round began. */
  scheduledAt: number | undefined;
  readonly asideFile: string | undefined;

  constructor(private readonly file: string | undefined) {
    const saved = read(file, stateSchema);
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
    return read(this.asideFile, z.array(eventSchema)) ?? [];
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

function read<Contents>(file: string | undefined, schema: z.ZodType<Contents>): Contents | undefined {
  if (file === undefined || !existsSync(file)) return undefined;
  return using(file, () => {
    if (!statSync(file).isFile()) throw new Error("it is not a file");
    const text = readFileSync(file, "utf8").trim();
    return text === "" ? undefined : schema.parse(JSON.parse(text));
  });
}

function write(file: string | undefined, contents: unknown): void {
  if (file !== undefined) using(file, () => replaceJsonFile(file, contents));
}

function using<Result>(file: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    const isForeign = error instanceof SyntaxError || error instanceof z.ZodError;
    const cause = isForeign ? "watch did not write it. Name another file" : messageOf(error);
    throw new UsageError(`Cannot keep the place in ${file}: ${cause}.`);
  }
}
