// An agent passes back what it was shown: a time as ISO 8601, bytes as a UUID. The database compares what it stores.
// So each argument is bound in the form of the column that it is compared with, which a few of that column's values
// show. The query itself stays as it is, and its indexes still serve. For `at >= :since`, 2026-03-01T13:00:00+02:00
// becomes '2026-03-01 11:00:00' beside SQLite's own time text, and 1772362800000 beside Unix milliseconds.
import { isUtf8 } from "node:buffer";
import { sql } from "kysely";
import { LRUCache } from "lru-cache";
import { MINUTE } from "../../../runtime/clock.ts";
import type { FieldConfig } from "../../declared/config.ts";
import { detailOf } from "../../declared/fields.ts";
import { isNoTime, NUMBER, toIsoTime } from "../../declared/time.ts";
import { integerOf } from "../../ids.ts";
import type { Fragment, Host, Values } from "../host.ts";
import { nullsFor, type ParsedSql } from "../parse.ts";
import { bytesOf, UUID_BYTES } from "../values.ts";
import { type Operand, operandOf } from "./operand.ts";
import { asNumberLike, asTextLike, asWallTime } from "./stored-time.ts";

const SAMPLE_ROWS = 100;
/** Fewer bytes are no id, and their hexadecimal is more likely an ordinary number. */
const FEWEST_ID_BYTES = 4;
/** How PostgreSQL, MySQL and SQLite say that words which looked like a column and a table are not. */
const NO_SUCH_COLUMN = /^(42|0A|ER_(PARSE_|NO_|BAD_|\w+ACCESS_DENIED)|no such |near ")/;

interface Sample {
  isText: boolean;
  values: unknown[];
}

const NO_SAMPLE: Sample = { isText: false, values: [] };

export class ToolArguments {
  readonly #operands: (Operand | undefined)[];
  readonly #samples = new LRUCache<Operand, Sample>({ max: 100, ttl: MINUTE });

  constructor(
    private readonly host: Host,
    private readonly query: ParsedSql,
    private readonly fields: Record<string, FieldConfig>,
  ) {
    this.#operands = query.parts.map((part, index) =>
      typeof part === "string" ? undefined : operandOf(query, index),
    );
  }

  /** The query with these values in it. What is left out is NULL. */
  async bind(given: Values): Promise<Fragment> {
    const parts = [...this.query.parts];
    const values: Values = {};
    for (const [index, part] of parts.entries()) {
      if (typeof part === "string" || part.setting) continue;
      // One argument may be compared with several columns, so each place gets a name of its own.
      parts[index] = { ...part, name: String(index) };
      const value = Object.hasOwn(given, part.name) ? given[part.name] : undefined;
      const [field, operand] = [this.fields[part.name], this.#operands[index]];
      if (typeof value !== "string") values[index] = value ?? null;
      else if (field && detailOf(field).type === "datetime") values[index] = await this.#time(value, operand);
      else values[index] = await this.#id(value, operand);
    }
    return this.host.bind({ ...this.query, parts }, values);
  }

  async #id(text: string, operand: Operand | undefined): Promise<unknown> {
    const bytes = bytesOf(text);
    if (!bytes || bytes.length < FEWEST_ID_BYTES) return text;
    const { values } = await this.#sample(operand);
    if (values.length === 0 || !values.every((value) => value instanceof Uint8Array)) return text;
    // Some apps keep text in binary columns.
    const isId = bytes.length === UUID_BYTES && values.every(({ length }) => length === UUID_BYTES);
    return isId || !values.every((value) => isUtf8(value)) ? bytes : text;
  }

  async #time(text: string, operand: Operand | undefined): Promise<unknown> {
    const { dialect, timeZone } = this.host;
    const time = toIsoTime(text) ?? text;
    const { isText, values } = await this.#sample(operand);
    const times = values.filter((value) => !isNoTime(value) && toIsoTime(value)).map(String);
    const numbers = values.map(String).filter((value) => NUMBER.test(value));
    const like = times.at(-1) ?? numbers.find((number) => !isNoTime(number)) ?? numbers[0];
    if (like && NUMBER.test(like)) {
      const number = asNumberLike(like, time, timeZone);
      if (number === undefined)
        throw new Error(
          `${operand?.column} counts time from an epoch or in a unit that cannot be told; convert it in the query`,
        );
      if (isText && values.every((value) => typeof value === "string")) return number;
      // Left to itself, PostgreSQL takes a parameter for the column's type, which may be too narrow for it.
      const isWhole = integerOf(number) !== undefined;
      if (dialect === "postgres") return sql`${number}::${sql.raw(isWhole ? "bigint" : "numeric")}`;
      return isWhole ? BigInt(number) : Number(number);
    }
    if (like && (isText || dialect === "sqlite")) return asTextLike(times, time, timeZone);

    const { shown, offset } = asWallTime(time, timeZone);
    // A `timestamp` takes the wall time and drops the offset, and a `timestamptz` takes both.
    if (dialect === "postgres") return shown + offset;
    // SQLite's functions read a time without a zone as UTC.
    return dialect === "sqlite" && !operand ? time.replace(".000Z", "Z") : shown.replace("T", " ");
  }

  async #sample(operand: Operand | undefined): Promise<Sample> {
    if (!operand?.column) return NO_SAMPLE;
    const known = this.#samples.get(operand);
    if (known) return known;
    let sample = NO_SAMPLE;
    for (const table of operand.tables)
      if (sample.values.length === 0) sample = (await this.#read(table, operand.column)) ?? sample;
    // An empty column may get its first value at any moment.
    if (sample === NO_SAMPLE || sample.values.length > 0) this.#samples.set(operand, sample);
    return sample;
  }

  async #read(table: string, column: string): Promise<Sample | undefined> {
    const { host } = this;
    const query = host.parse(
      `SELECT ${column} FROM ${table} WHERE ${column} IS NOT NULL LIMIT ${SAMPLE_ROWS}`,
    );
    try {
      const { columns, rows } = await host.runner("tool")(host.bind(query, nullsFor(query)));
      return { isText: columns[0]?.isText === true, values: rows.map(([value]) => value) };
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      if (NO_SUCH_COLUMN.test(code ?? message)) return undefined;
      throw error;
    }
  }
}
