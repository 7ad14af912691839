import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { z } from "zod";
import { readText } from "../../config/text.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { replaceJsonFile } from "../../runtime/files.ts";
import { tryLock } from "../../store/lock.ts";

const stateSchema = z.strictObject({ cursors: z.record(z.string(), z.string()) });

/** For each event name, the cursor up to which everything has been handled. With a file, it outlives the process. */
export class Places {
  readonly #cursors: Map<string, string>;

  constructor(private readonly file: string | undefined) {
    this.#cursors = new Map(file === undefined ? [] : Object.entries(claim(file)));
  }

  of(name: string): string | undefined {
    return this.#cursors.get(name);
  }

  advance(places: { name: string; cursor: string }[]): void {
    for (const { name, cursor } of places) this.#cursors.set(name, cursor);
    if (this.file === undefined) return;
    try {
      replaceJsonFile(this.file, { cursors: Object.fromEntries(this.#cursors) });
    } catch (error) {
      throw new UsageError(`Cannot keep the place in ${this.file}: ${messageOf(error)}`);
    }
  }
}

// Two watches on one file would each overwrite the other's places.
function claim(file: string): Record<string, string> {
  try {
    mkdirSync(dirname(file), { recursive: true });
    if (!tryLock(`${file}.lock`)) throw new Error("another watch is using it");
    const text = existsSync(file) ? readText(file).trim() : "";
    return text === "" ? {} : stateSchema.parse(JSON.parse(text)).cursors;
  } catch (error) {
    const isForeign = error instanceof SyntaxError || error instanceof z.ZodError;
    const cause = isForeign ? "watch did not write it. Name another file" : messageOf(error);
    throw new UsageError(`Cannot keep the place in ${file}: ${cause}.`);
  }
}
