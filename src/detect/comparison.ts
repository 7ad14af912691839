import { toJson } from "../runtime/json.ts";
import { digest } from "../runtime/tokens.ts";
import type { Row } from "../source/contract.ts";
import { type AppendDetection, type DiffDetection, keyColumns, type RowKey } from "../source/detection.ts";
import { idText } from "../source/ids.ts";
import { IdSet } from "./id-set.ts";
import type { SeenRow } from "./memory.ts";
import { STEP, type Sweep } from "./sweep.ts";

type RowDetection = AppendDetection | DiffDetection;

/** A row that is new, or differs from what was seen, and what follows from that. */
export interface Finding {
  row: Row;
  key: RowKey;
  /** One entry per event: the fields that it adds to the row. */
  events: Row[];
  moved?: boolean;
}

/** What append and diff each decide for themselves. */
export interface Judge {
  /** What a row is remembered under, and as. Or why it cannot be. */
  identify(row: Row, key: RowKey): Omit<SeenRow, "id"> | string;
  judge(row: Row, before: string | undefined): Omit<Finding, "row" | "key">;
}

// A row that cannot be told apart is remembered under its content, so that it is reported once.
const MISFIT_PREFIX = "!";

export function keyOf(detection: RowDetection, row: Row): RowKey | undefined {
  const key = keyColumns(detection).map((column) => {
    const value = row[column];
    return value instanceof Date ? value.toJSON() : idText(value);
  });
  return key.every((part) => typeof part === "string") ? key : undefined;
}

/** Compares one reading of the host's rows with those seen before. Each step commits with its events. */
export class Comparison {
  readonly #met = new IdSet();

  constructor(
    private readonly sweep: Sweep,
    private readonly detection: RowDetection,
    private readonly judge: Judge,
  ) {}

  async take(rows: Row[]): Promise<void> {
    const { memory, recorder, kind } = this.sweep.parts;
    const changed = new Map<string, { id?: number; value: string; finding: Finding }>();
    const misfits = new Map<string, { row: Row; reason: string }>();
    const refuse = (row: Row, reason: string): void => {
      const key = MISFIT_PREFIX + digest(toJson(row));
      const known = memory.find(key);
      if (known) this.#met.add(known.id);
      else misfits.set(key, { row, reason });
    };

    for (const row of rows) {
      const key = keyOf(this.detection, row);
      const now = key ? this.judge.identify(row, key) : "key: a key column is NULL";
      if (!key || typeof now === "string") {
        refuse(row, String(now));
        continue;
      }
      const before = memory.find(now.key);
      const twin = changed.get(now.key) ?? (before && this.#met.has(before.id) ? before : undefined);
      if (twin) {
        if (twin.value === now.value) continue;
        // Rows with one key come in any order, so the one that was seen before keeps it.
        const usurper = before?.value === now.value ? changed.get(now.key) : undefined;
        if (usurper) changed.delete(now.key);
        refuse(usurper?.finding.row ?? row, `key: another row has the key ${key.join(", ")} too`);
        continue;
      }
      if (before) this.#met.add(before.id);
      if (before?.value === now.value) continue;
      const finding = { row, key, ...this.judge.judge(row, before?.value) };
      changed.set(now.key, { id: before?.id, value: now.value, finding });
    }
    if (changed.size + misfits.size === 0) return;

    await this.#applyEdit(Array.from(changed.values(), ({ finding }) => finding));
    await this.sweep.commit(() => {
      for (const [key, { id, value, finding }] of changed) {
        if (id === undefined) this.#met.add(memory.add(key, value));
        else memory.update(id, value);
        this.#record(finding);
      }
      for (const [key, { row, reason }] of misfits) {
        this.#met.add(memory.add(key, ""));
        recorder.keepMisfit(kind, row, reason);
      }
    });
  }

  /** After a complete reading: offers each row that was not in it to `leave`, which may keep it or report it. */
  async dropAbsent(leave: (seen: SeenRow) => Finding | "keep" | undefined): Promise<void> {
    const { memory } = this.sweep.parts;
    for (let page = memory.after("", STEP); page.length > 0; ) {
      const absent = page
        .filter(({ id }) => !this.#met.has(id))
        .map(({ id, key }) => ({
          id,
          fate: key.startsWith(MISFIT_PREFIX)
            ? undefined
            : leave({ id, key, value: memory.find(key)?.value ?? "" }),
        }))
        .filter(({ fate }) => fate !== "keep");
      if (absent.length > 0) {
        await this.sweep.commit(() => {
          for (const { id, fate } of absent) {
            memory.remove(id);
            if (typeof fate === "object") this.#record(fate);
          }
        });
      }
      if (page.length < STEP) return;
      await this.sweep.pause();
      page = memory.after(page.at(-1)?.key ?? "", STEP);
    }
  }

  #record({ row, key, events, moved }: Finding): void {
    if (events.length === 0 && !moved) return;
    const { recorder, kind } = this.sweep.parts;
    const typed = this.detection.convert?.(row) ?? row;
    if (moved) recorder.moved(kind, typed, key);
    for (const fields of events) recorder.record(kind, { ...typed, ...fields }, key);
  }

  // The earlier query says which rows are news. Whether they may still leave, and how, is for the edited one.
  async #applyEdit(findings: Finding[]): Promise<void> {
    const edited = this.sweep.parts.kind.detect;
    if (edited === this.detection || edited?.mode !== this.detection.mode || !edited.locate) return;
    if (toJson(keyColumns(edited)) !== toJson(keyColumns(this.detection))) return;
    const news = findings.filter(({ events }) => events.length > 0);
    const rows = await edited.locate(news.map(({ key }) => key));
    news.forEach((finding, index) => {
      const row = rows[index];
      if (row) finding.row = row;
      else finding.events = [];
    });
  }
}
